"""What users hold: loaded models and the graph builder."""
