import numpy as np

TASK = "/job:localhost/replica:0/task:0"


def cpu(index):
    return f"{TASK}/device:CPU:{index}"


def xla_device(array):
    [device] = array.devices()
    return device.id


def compiled_on(compiles):
    """The XLA devices of each program that has code."""
    codes = [executable.parts()[1] for executable in compiles]
    return sorted(sorted(d.id for d in c.output_shardings[0].device_set) for c in codes if c)


def read(context, variable, dtype="float32", device=None):
    return context.ops.ReadVariableOp(variable, dtype=dtype, device=device)


def all_reduce(ops, x, size=2, merge_op="Add", instance=1, **options):
    attrs = {"group_size": size, "group_key": 1, "instance_key": instance, "subdiv_offsets": []}
    return ops.CollectiveReduce(x, merge_op=merge_op, final_op="Id", **attrs, **options)


def values(parallel, tensor):
    return [np.asarray(each).tolist() for each in parallel.unpack(tensor)]
