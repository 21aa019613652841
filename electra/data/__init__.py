"""From stored rows and task files to the batches of a step. None of it needs TensorFlow."""
