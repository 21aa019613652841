"""What a run can be trained for."""
