//! Gathers rows as columns, and writes each batch of them as a row group.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

/// A batch is full with this many rows, or this many bytes of text.
const MAX_ROWS: usize = 1 << 16;
const MAX_BYTES: usize = 16 << 20;
/// A column's texts are handed to the library this many at a time.
const TEXTS_AT_A_TIME: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Boolean,
    /// A number that takes few values, such as a pid.
    Code,
    Number,
    /// In microseconds, since Spark reads no finer one.
    Timestamp,
    /// A text that takes few values, such as a function's name.
    Label,
    Json,
}

#[derive(Default)]
pub struct Column {
    /// For each row, 1 if it has a value and 0 for NULL.
    levels: Vec<i16>,
    /// The values, or where each ends in `text`.
    numbers: Vec<i64>,
    text: Vec<u8>,
}

pub struct RowBatch(pub Vec<Column>);

impl Column {
    #[inline]
    pub fn add_number(&mut self, number: Option<i64>) {
        self.levels.push(number.is_some().into());
        self.numbers.extend(number);
    }

    /// `write` appends the text of a value.
    #[inline]
    pub fn add_text<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) {
        let end = value.map(|value| {
            write(&mut self.text, value);
            self.text.len() as i64
        });
        self.add_number(end);
    }

    #[inline]
    pub fn add_label(&mut self, label: Option<&str>) {
        self.add_text(label, |out, label| out.extend(label.as_bytes()));
    }

    fn write(self, writer: &mut ColumnWriter) -> Result<()> {
        let Column { levels, numbers, text } = self;
        match writer {
            ColumnWriter::Int64ColumnWriter(writer) => _ = writer.write_batch(&numbers, Some(&levels), None)?,
            ColumnWriter::BoolColumnWriter(writer) => {
                let values: Vec<_> = numbers.iter().map(|number| *number != 0).collect();
                writer.write_batch(&values, Some(&levels), None)?;
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let (text, mut ends, mut start) = (ByteArray::from(text), numbers.into_iter(), 0);
                for levels in levels.chunks(TEXTS_AT_A_TIME) {
                    let slice = |end: i64| {
                        let from = std::mem::replace(&mut start, end as usize);
                        text.slice(from, end as usize - from)
                    };
                    let count = levels.iter().filter(|level| **level == 1).count();
                    let values: Vec<_> = ends.by_ref().take(count).map(slice).collect();
                    writer.write_batch(&values, Some(levels), None)?;
                }
            }
            _ => unreachable!("no column has another type"),
        }
        Ok(())
    }
}

impl RowBatch {
    pub fn new(columns: usize) -> RowBatch {
        RowBatch(std::iter::repeat_with(Column::default).take(columns).collect())
    }

    pub fn rows(&self) -> usize {
        self.0[0].levels.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows() >= MAX_ROWS || self.0.iter().map(|column| column.text.len()).sum::<usize>() >= MAX_BYTES
    }
}

pub struct TableWriter<W: Write + Send>(SerializedFileWriter<W>);

impl<W: Write + Send> TableWriter<W> {
    pub fn new(out: W, columns: &[(&str, ColumnType)]) -> Result<TableWriter<W>> {
        let compression = Compression::ZSTD(Default::default());
        let (mut properties, mut fields) = (WriterProperties::builder().set_compression(compression), String::new());
        for &(name, ty) in columns {
            fields += &match ty {
                ColumnType::Boolean => format!("optional boolean {name};"),
                ColumnType::Code | ColumnType::Number => format!("optional int64 {name};"),
                ColumnType::Timestamp => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
                ColumnType::Label | ColumnType::Json => format!("optional binary {name} (STRING);"),
            };
            let has_dictionary = matches!(ty, ColumnType::Code | ColumnType::Label);
            properties = properties.set_column_dictionary_enabled(name.into(), has_dictionary);
            properties = match ty {
                ColumnType::Number | ColumnType::Timestamp => {
                    properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
                }
                ColumnType::Label | ColumnType::Json => {
                    properties.set_column_statistics_enabled(name.into(), EnabledStatistics::None)
                }
                ColumnType::Boolean | ColumnType::Code => properties,
            };
        }
        let schema = parse_message_type(&format!("message calls {{ {fields} }}"))?;
        Ok(TableWriter(SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?))
    }

    pub fn write(&mut self, batch: RowBatch) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        for column in batch.0 {
            let mut writer = group.next_column()?.expect("a batch has the columns of the schema");
            column.write(writer.untyped())?;
            writer.close()?;
        }
        Ok(group.close().map(drop)?)
    }

    pub fn finish(mut self, key: &str, value: String) -> Result<()> {
        self.0.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        Ok(self.0.close().map(drop)?)
    }
}
