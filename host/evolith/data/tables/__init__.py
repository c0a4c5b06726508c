"""Readers of numeric tables: delimited text, logger output, workbooks, Parquet and in-memory frames."""
