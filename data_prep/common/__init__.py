"""What `data_prep` and `electra` both use: errors, messages, files, locks and processes."""
