//! Writes a table to a file, scans one column of it, and looks up a few rows.

use std::error::Error;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use fletch_codec::{Encoding, Reader, WriteOptions, Writer};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("visits.fletch");
    let schema = Arc::new(Schema::new(vec![
        Field::new("id", DataType::Int64, false),
        Field::new("page", DataType::Utf8, false),
    ]));

    // Encodings are chosen for you, except where the options name one.
    let options = WriteOptions::default().with_encoding("id", Encoding::DeltaAfl);
    let mut writer = Writer::create(&path, schema.clone(), options)?;
    for first in (0..1_000_000).step_by(10_000) {
        let ids = first..first + 10_000;
        let pages = StringArray::from_iter_values(
            ids.clone().map(|id| format!("/articles/{}", id * 31 % 977)),
        );
        writer.write(&RecordBatch::try_new(
            schema.clone(),
            vec![Arc::new(Int64Array::from_iter_values(ids)), Arc::new(pages)],
        )?)?;
    }
    writer.close()?;

    let reader = Reader::open(&path)?;
    println!("{} rows in {} bytes", reader.num_rows(), path.metadata()?.len());

    let mut scanned = 0;
    for batch in reader.project_names(&["page"])?.batches(8192)? {
        scanned += batch?.num_rows();
    }
    println!("scanned {scanned} pages");

    // This reads a few 4 KiB pages of the file.
    println!("{:?}", reader.take(&[3, 17, 900_000])?.columns());
    Ok(())
}
