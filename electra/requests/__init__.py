"""What a user can ask for, as typed values. Commands and the API both make these."""
