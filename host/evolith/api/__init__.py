"""The public functions, with one module for each command. Only this package imports all the others."""
