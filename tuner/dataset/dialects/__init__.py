"""Other programs' case files. Each dialect rewrites rows under the usual column names."""
