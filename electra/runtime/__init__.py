"""Loading TensorFlow, and finding out what it has to run on."""
