//! Compresses one array in memory, and reads rows of it without decoding the rest.

use arrow_array::{Array, BooleanArray, Float64Array};
use fletch_codec::{CompressedColumn, Encoding, Result};

fn main() -> Result<()> {
    let prices = Float64Array::from_iter_values(
        (0..1_000_000).map(|row| f64::from(row * 37 % 10_000) / 100.0),
    );

    for encoding in [None, Some(Encoding::Alp), Some(Encoding::Plain)] {
        let column = CompressedColumn::encode(&prices, encoding)?;
        println!("{:?}: {} bytes", column.chunks()[0].encodings(), column.as_bytes().len());
    }

    // The bytes can be stored or sent anywhere. Opening them again copies nothing.
    let bytes = CompressedColumn::encode(&prices, None)?.as_bytes().clone();
    let column = CompressedColumn::from_bytes(bytes)?;

    println!("one row: {:?}", column.get(123_456)?);
    println!("a range: {:?}", column.slice(500_000, 3)?);
    println!("any rows: {:?}", column.take(&[999_999, 5, 5])?);
    let dear = BooleanArray::from_unary(&prices, |price| price > 99.9);
    println!("{} rows pass the filter", column.filter(&dear)?.len());
    assert_eq!(column.decode()?.to_data(), prices.to_data());
    Ok(())
}
