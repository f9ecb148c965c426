//! `fletch convert`, on files and folders.

use std::fs::File;

use arrow::array::AsArray;
use arrow::array::StringArray;
use arrow::datatypes::DataType;
use arrow_ipc::reader::FileReader;

use crate::folder::{Folder, assert_mentions};
use crate::tables::{labels, numbered, trips};

#[test]
fn a_table_survives_every_pair_of_formats() {
    const FORMATS: [&str; 4] = ["fletch", "parquet", "arrow", "arrows"];
    for table in [trips(), trips().slice(0, 0)] {
        let folder = Folder::with(std::slice::from_ref(&table));
        for first in FORMATS {
            folder.ok(&format!("convert in.arrows first.{first}"));
            for second in FORMATS {
                folder.ok(&format!("convert first.{first} {first}.{second}"));
                assert!(folder.table(&format!("{first}.{second}")) == table, "{first} to {second}");
            }
        }
    }
}

#[test]
fn it_ends_with_the_sizes_before_and_after() {
    let folder = Folder::with(&[trips()]);
    let line = folder.ok("convert in.arrows t.fletch");
    let before = folder.bytes("in.arrows").len() as f64;
    let ratio = before / folder.bytes("t.fletch").len() as f64;
    let start = format!("in.arrows ({:.0} kB) -> t.fletch (", before / 1000.0);
    assert!(ratio > 100.0, "three digits of {ratio} would have a fraction");
    assert_mentions(&line, &[&start, &format!("{ratio:.0} times smaller"), "10,000 rows"]);
}

#[test]
fn only_force_replaces_a_file() {
    let folder = Folder::with(&[trips()]);
    folder.write("t.fletch", "older");
    folder.fails("convert in.arrows t.fletch", 1, &["t.fletch", "--force"]);
    assert_eq!(folder.bytes("t.fletch"), b"older");
    folder.ok("convert in.arrows t.fletch --force");
    folder.ok("convert t.fletch t.fletch --force");
    assert!(folder.table("t.fletch") == trips());
}

#[test]
fn a_failed_conversion_keeps_the_older_file() {
    let folder = Folder::with(&[trips(), trips()]);
    let bytes = folder.bytes("in.arrows");
    folder.write("cut.arrows", &bytes[..bytes.len() - 100]);
    for name in ["old.fletch", "old.parquet", "old.csv", "old.arrow", "old.arrows"] {
        folder.write(name, "older");
        folder.fails(&format!("convert cut.arrows {name} --force"), 1, &["cut.arrows"]);
        assert_eq!(folder.bytes(name), b"older");
    }
}

#[test]
fn a_folder_keeps_its_layout() {
    let folder = Folder::new();
    folder.write_table("lake/year=2023/a.b.arrows", &[trips()]);
    folder.write_table("lake/year=2024/city=A%2FB/c.arrows", &[trips().project(&[2]).unwrap()]);
    for other in ["lake/_temporary/d.arrows", "lake/._e.arrows", "lake/notes.txt"] {
        folder.write(other, "no table");
    }
    assert_mentions(&folder.ok("convert lake out --encoding id=pfl"), &["20,000 rows in 2 files"]);
    assert_eq!(folder.files("out"), ["year=2023/a.b.fletch", "year=2024/city=A%2FB/c.fletch"]);
    assert!(folder.table("out/year=2023/a.b.fletch") == trips());
    assert_mentions(&folder.ok("inspect out/year=2023/a.b.fletch"), &["pfl"]);
    assert_eq!(folder.ok("verify out").lines().count(), 2);

    for (flags, target, extension) in [
        ("--parquet dual", "dual", "parquet"),
        ("--to csv", "text", "csv"),
        ("", "x.arrow", "arrow"),
    ] {
        folder.ok(&format!("convert out {target} {flags}"));
        assert_eq!(folder.files(target)[0], format!("year=2023/a.b.{extension}"));
    }
    folder.ok("convert lake/year=2023/a.b.arrows single/");
    assert_eq!(folder.files("single"), ["a.b.fletch"]);
}

#[test]
fn a_folder_is_checked_before_anything_is_written() {
    let folder = Folder::new();
    folder.write("lake/a.csv", "x\n1\n");
    folder.write("lake/b.csv", "x\n2\n");
    folder.write("out/b.fletch", "older");
    folder.fails("convert lake out", 1, &["out/b.fletch", "--force"]);
    folder.fails("convert lake new --encoding y=afl", 1, &["\"y\"", "\"x\""]);
    folder.write("lake/z.parquet", "damaged");
    folder.fails("convert lake new", 1, &["lake/z.parquet"]);
    folder.write("lake/z.csv", "x\n3\n");
    folder.fails("convert lake new", 1, &["lake/z.csv", "lake/z.parquet", "new/z.fletch"]);
}

#[test]
fn a_folder_inside_the_input_is_not_read_again() {
    let folder = Folder::new();
    folder.write("lake/a.csv", "x\n1\n");
    for _ in 0..2 {
        folder.ok("convert lake lake/out --force");
    }
    assert_eq!(folder.files("lake"), ["a.csv", "out/a.fletch"]);
}

#[test]
fn the_csv_files_of_a_folder_agree_on_types() {
    let folder = Folder::new();
    folder.write("lake/a.csv", "zip,n\n90210,1\n");
    folder.write("lake/b.csv", "N;ZIP\n2,5;01234\n");
    folder.ok("convert lake out --to arrows --decimal-mark comma");
    let types = |name| {
        let schema = folder.read(name).schema();
        ["zip", "n"].map(|name| schema.field_with_name(name).unwrap().data_type().clone())
    };
    assert_eq!(types("out/a.arrows"), [DataType::Utf8, DataType::Float64]);
    assert_eq!(types("out/b.arrows"), types("out/a.arrows"));
}

#[test]
fn an_arrow_file_gets_one_dictionary_or_an_error() {
    let batches = [0..5, 3..9, 3..9, 0..5].map(|numbers| labels(&numbered(numbers), true));
    let folder = Folder::with(&batches);
    folder.ok("convert in.arrows out.arrow");
    let written = FileReader::try_new(File::open(folder.path("out.arrow")).unwrap(), None).unwrap();
    assert_eq!(written.schema().field(0).dict_is_ordered(), Some(true));
    let written: Vec<_> = written.map(Result::unwrap).collect();
    assert_eq!(written, batches);
    let entries = written[3].column(0).as_any_dictionary().values().as_string::<i32>();
    assert_eq!(entries, &StringArray::from_iter_values(numbered(0..9)));

    let reordered = [3..9, 0..5].map(|numbers| labels(&numbered(numbers), true));
    Folder::with(&reordered).fails(
        "convert in.arrows out.arrow",
        1,
        &["out.arrow", "label", "order"],
    );
    let too_many = [0..100, 100..200].map(|numbers| labels(&numbered(numbers), false));
    Folder::with(&too_many).fails("convert in.arrows out.arrow", 1, &["out.arrow", "label", "key"]);
}

#[test]
fn the_gpu_converts_exactly_or_says_what_is_missing() {
    let folder = Folder::with(&[trips()]);
    if let Err(missing) = fletch_kernels::Gpu::new(0) {
        return folder.fails("convert in.arrows t.fletch --device gpu", 1, &[&missing.to_string()]);
    }
    for (name, flags) in [("t.fletch", ""), ("t.parquet", "--parquet compact")] {
        folder.ok(&format!("convert in.arrows {name} {flags} --device gpu"));
        for device in ["cpu", "gpu"] {
            assert!(folder.table(&format!("{name} --device {device}")) == trips(), "{device}");
        }
    }
    // The writer encodes a column's first chunk itself, so there must be many.
    let [on_cpu, on_gpu] = ["cpu", "gpu"].map(|device| {
        folder.ok(&format!(
            "convert in.arrows {device}.fletch --row-group-rows 1024 --device {device}"
        ));
        folder.bytes(&format!("{device}.fletch")).len()
    });
    assert!(on_gpu <= on_cpu * 103 / 100, "{on_gpu} bytes for {on_cpu}");
}
