module @jit_main attributes {jax.uses_shape_polymorphism = true, mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<i64> {jax.global_constant = "_platform_index"}, %arg1: tensor<i64>, %arg2: tensor<3xf32>, %arg3: tensor<?xi64>) -> (tensor<?xf32> {jax.result_info = "result[0]['found']"}, tensor<i64> {jax.result_info = "result[1]['calls']"}, tensor<i1> {jax.result_info = "result[2]"}) {
    %c = stablehlo.constant dense<1> : tensor<i64>
    %0 = stablehlo.get_dimension_size %arg3, dim = 0 : (tensor<?xi64>) -> tensor<i32>
    %1 = stablehlo.convert %0 : (tensor<i32>) -> tensor<i64>
    %2 = stablehlo.compare GE, %1, %c, SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.custom_call @shape_assertion(%2, %1) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Expected value >= 1 for dimension variable 'batch'. Using the following polymorphic shapes specifications: args[1]['ids:0'].shape = (batch,). Obtained dimension variables: 'batch' = {0} from specification 'batch' for dimension args[1]['ids:0'].shape[0] (= {0}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i64>) -> ()
    %3:3 = call @_wrapped_jax_export_main(%arg0, %1, %arg1, %arg2, %arg3) : (tensor<i64>, tensor<i64>, tensor<i64>, tensor<3xf32>, tensor<?xi64>) -> (tensor<?xf32>, tensor<i64>, tensor<i1>)
    return %3#0, %3#1, %3#2 : tensor<?xf32>, tensor<i64>, tensor<i1>
  }
  func.func private @_wrapped_jax_export_main(%arg0: tensor<i64> {jax.global_constant = "_platform_index"}, %arg1: tensor<i64> {jax.global_constant = "batch"}, %arg2: tensor<i64>, %arg3: tensor<3xf32>, %arg4: tensor<?xi64>) -> (tensor<?xf32> {jax.result_info = "result[0]['found']"}, tensor<i64> {jax.result_info = "result[1]['calls']"}, tensor<i1> {jax.result_info = "result[2]"}) {
    %c = stablehlo.constant dense<true> : tensor<i1>
    %c_0 = stablehlo.constant dense<3> : tensor<i64>
    %c_1 = stablehlo.constant dense<0> : tensor<i64>
    %c_2 = stablehlo.constant dense<1> : tensor<i64>
    %c_3 = stablehlo.constant dense<2> : tensor<i32>
    %c_4 = stablehlo.constant dense<1> : tensor<i32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.convert %arg0 : (tensor<i64>) -> tensor<i32>
    %1 = "stablehlo.case"(%0) ({
      stablehlo.return %c_5 : tensor<i32>
    }, {
      stablehlo.return %c_4 : tensor<i32>
    }, {
      stablehlo.return %c_3 : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %2 = "stablehlo.case"(%1) ({
      stablehlo.return %c_5 : tensor<i32>
    }, {
      stablehlo.return %c_4 : tensor<i32>
    }, {
      stablehlo.return %c_3 : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %3 = "stablehlo.case"(%2) ({
      stablehlo.return %c_5 : tensor<i32>
    }, {
      stablehlo.return %c_4 : tensor<i32>
    }, {
      stablehlo.return %c_3 : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %4:3 = "stablehlo.case"(%3) ({
      %5 = stablehlo.add %arg2, %c_2 : tensor<i64>
      %6 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %7 = stablehlo.reshape %6 : (tensor<i32>) -> tensor<1xi32>
      %8 = stablehlo.dynamic_broadcast_in_dim %c_1, %7, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %9 = stablehlo.compare GE, %arg4, %8, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %10 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %11 = stablehlo.reshape %10 : (tensor<i32>) -> tensor<1xi32>
      %12 = stablehlo.dynamic_broadcast_in_dim %c_0, %11, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %13 = stablehlo.compare LT, %arg4, %12, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %14 = stablehlo.and %9, %13 : tensor<?xi1>
      %15 = stablehlo.reduce(%14 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<?xi1>, tensor<i1>) -> tensor<i1>
      %16 = func.call @_take(%arg0, %arg1, %arg3, %arg4) : (tensor<i64>, tensor<i64>, tensor<3xf32>, tensor<?xi64>) -> tensor<?xf32>
      %17 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %18 = stablehlo.reduce(%17 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      %19 = stablehlo.broadcast_in_dim %18, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %20 = stablehlo.reduce(%19 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      stablehlo.return %16, %5, %20 : tensor<?xf32>, tensor<i64>, tensor<i1>
    }, {
      %5 = stablehlo.add %arg2, %c_2 : tensor<i64>
      %6 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %7 = stablehlo.reshape %6 : (tensor<i32>) -> tensor<1xi32>
      %8 = stablehlo.dynamic_broadcast_in_dim %c_1, %7, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %9 = stablehlo.compare GE, %arg4, %8, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %10 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %11 = stablehlo.reshape %10 : (tensor<i32>) -> tensor<1xi32>
      %12 = stablehlo.dynamic_broadcast_in_dim %c_0, %11, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %13 = stablehlo.compare LT, %arg4, %12, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %14 = stablehlo.and %9, %13 : tensor<?xi1>
      %15 = stablehlo.reduce(%14 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<?xi1>, tensor<i1>) -> tensor<i1>
      %16 = func.call @_take(%arg0, %arg1, %arg3, %arg4) : (tensor<i64>, tensor<i64>, tensor<3xf32>, tensor<?xi64>) -> tensor<?xf32>
      %17 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %18 = stablehlo.reduce(%17 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      %19 = stablehlo.broadcast_in_dim %18, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %20 = stablehlo.reduce(%19 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      stablehlo.return %16, %5, %20 : tensor<?xf32>, tensor<i64>, tensor<i1>
    }, {
      %5 = stablehlo.add %arg2, %c_2 : tensor<i64>
      %6 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %7 = stablehlo.reshape %6 : (tensor<i32>) -> tensor<1xi32>
      %8 = stablehlo.dynamic_broadcast_in_dim %c_1, %7, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %9 = stablehlo.compare GE, %arg4, %8, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %10 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
      %11 = stablehlo.reshape %10 : (tensor<i32>) -> tensor<1xi32>
      %12 = stablehlo.dynamic_broadcast_in_dim %c_0, %11, dims = [] : (tensor<i64>, tensor<1xi32>) -> tensor<?xi64>
      %13 = stablehlo.compare LT, %arg4, %12, SIGNED : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
      %14 = stablehlo.and %9, %13 : tensor<?xi1>
      %15 = stablehlo.reduce(%14 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<?xi1>, tensor<i1>) -> tensor<i1>
      %16 = func.call @_take_0(%arg0, %arg1, %arg3, %arg4) : (tensor<i64>, tensor<i64>, tensor<3xf32>, tensor<?xi64>) -> tensor<?xf32>
      %17 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %18 = stablehlo.reduce(%17 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      %19 = stablehlo.broadcast_in_dim %18, dims = [] : (tensor<i1>) -> tensor<1xi1>
      %20 = stablehlo.reduce(%19 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
      stablehlo.return %16, %5, %20 : tensor<?xf32>, tensor<i64>, tensor<i1>
    }) : (tensor<i32>) -> (tensor<?xf32>, tensor<i64>, tensor<i1>)
    return %4#0, %4#1, %4#2 : tensor<?xf32>, tensor<i64>, tensor<i1>
  }
  func.func private @_take(%arg0: tensor<i64> {jax.global_constant = "_platform_index"}, %arg1: tensor<i64> {jax.global_constant = "batch"}, %arg2: tensor<3xf32>, %arg3: tensor<?xi64>) -> tensor<?xf32> {
    %c = stablehlo.constant dense<1> : tensor<1xi32>
    %0 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
    %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
    %2 = stablehlo.concatenate %1, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %3 = stablehlo.dynamic_broadcast_in_dim %arg3, %2, dims = [0] : (tensor<?xi64>, tensor<2xi32>) -> tensor<?x1xi64>
    %4 = "stablehlo.gather"(%arg2, %3) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<3xf32>, tensor<?x1xi64>) -> tensor<?xf32>
    return %4 : tensor<?xf32>
  }
  func.func private @_take_0(%arg0: tensor<i64> {jax.global_constant = "_platform_index"}, %arg1: tensor<i64> {jax.global_constant = "batch"}, %arg2: tensor<3xf32>, %arg3: tensor<?xi64>) -> tensor<?xf32> {
    %c = stablehlo.constant dense<1> : tensor<1xi32>
    %0 = stablehlo.convert %arg1 : (tensor<i64>) -> tensor<i32>
    %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
    %2 = stablehlo.concatenate %1, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %3 = stablehlo.dynamic_broadcast_in_dim %arg3, %2, dims = [0] : (tensor<?xi64>, tensor<2xi32>) -> tensor<?x1xi64>
    %4 = "stablehlo.gather"(%arg2, %3) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<3xf32>, tensor<?x1xi64>) -> tensor<?xf32>
    return %4 : tensor<?xf32>
  }
}
