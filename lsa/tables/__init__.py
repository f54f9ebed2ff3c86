"""Readers and writers of CSV, workbook, Parquet and .npy tables, and cell and header detection."""
