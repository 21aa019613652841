"""Reading the files of a task as people save them: GLUE, SQuAD, and tables of their own."""
