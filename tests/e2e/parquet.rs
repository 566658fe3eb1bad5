//! The Parquet export, read with DuckDB.
