//! CSV as people save it: it reads like a clean file, or gets a message with the line and the flag.

use std::sync::Arc;

use arrow::array::*;

use crate::folder::Folder;

const CLEAN: &str = "\
id,name,day,price,paid
1,Zoë,2024-01-15,1234.5,true
2,\"Lee, \"\"B\"\"\",2024-02-03,-3.25,false
";

fn clean() -> RecordBatch {
    let columns: [(_, ArrayRef, _); 5] = [
        ("id", Arc::new(Int64Array::from(vec![1, 2])), true),
        ("name", Arc::new(StringArray::from(vec!["Zoë", "Lee, \"B\""])), true),
        ("day", Arc::new(Date32Array::from(vec![19737, 19756])), true),
        ("price", Arc::new(Float64Array::from(vec![1234.5, -3.25])), true),
        ("paid", Arc::new(BooleanArray::from(vec![true, false])), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn separated_by(separator: &str) -> String {
    CLEAN.replace(',', separator).replace(&format!("Lee{separator} "), "Lee, ")
}

fn dated(first: &str, second: &str) -> String {
    CLEAN.replace("2024-01-15", first).replace("2024-02-03", second)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn other_spellings_read_like_the_clean_file() {
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\n{}", CLEAN.replace('\n', "\n\r\n  \n")),
        CLEAN.replace('\n', ",\n"),
        separated_by(";"),
        separated_by("\t"),
        separated_by("|"),
        separated_by(", "),
        format!("sep=:\n{}", separated_by(":")),
        separated_by(";").replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("-3.25", " -325e-2 "),
        CLEAN.replace("true", "TRUE").replace("false", "False").replace("name", " name "),
        dated("15/01/2024", "03/02/2024"),
        dated("1/15/2024", "2/3/2024"),
        dated("15.01.2024", "3.2.2024"),
        dated("2024/01/15", "2024/02/03"),
        dated("15 JAN 2024", "3 February 2024"),
        dated("\"Jan 15, 2024\"", "\"feb 3, 2024\""),
    ];
    for bytes in texts.into_iter().map(Vec::from).chain([utf16(&format!("\u{feff}{CLEAN}"))]) {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(Folder::with_csv(&bytes).table("in.csv"), clean(), "{text}");
    }
}

#[test]
fn broken_text_after_a_byte_order_mark_is_refused() {
    let lone_surrogate = [utf16("\u{feff}name\nab"), vec![0x00, 0xd8], utf16("c\n")].concat();
    Folder::with_csv(lone_surrogate).fails(
        "convert in.csv t.fletch",
        1,
        &["in.csv", "line 2", "encoding"],
    );
}

#[test]
fn what_is_ambiguous_names_its_line_and_the_flag_that_settles_it() {
    let latin = CLEAN.chars().map(|letter| letter as u8).collect();
    let cases: [(Vec<u8>, _, _, _); 7] = [
        (
            format!("# Sales\n# by,day,and,by,id\n{CLEAN}").into(),
            "line 1",
            "title",
            "--skip-rows 2",
        ),
        (format!("Sales \"2024\"\n\n{CLEAN}").into(), "line 1", "title", "--skip-rows 2"),
        (format!("Sales,,,,\r\n,,,,\r\n{CLEAN}").into(), "line 1", "title", "--skip-rows 2"),
        (format!("Made:,2024-05-06\n{CLEAN}").into(), "line 1", "title", "--skip-rows 1"),
        (format!("{CLEAN}2 rows\n").into(), "line 4", "--skip-last", "--skip-last 1"),
        (latin, "line 2", "UTF-8", "--text-encoding windows-1252"),
        (utf16(&CLEAN.replace('ë', "e")), "line 1", "UTF-16", "--text-encoding utf-16le"),
    ];
    for (bytes, line, cause, flag) in cases {
        let folder = Folder::with_csv(bytes);
        let mentions = ["in.csv", line, cause, flag.trim_end_matches(" 1")];
        folder.fails("convert in.csv t.fletch", 1, &mentions);
        folder.fails("sql `SELECT * FROM 'in.csv'`", 1, &mentions);
        let found = folder.table(&format!("in.csv {flag}"));
        assert_eq!(found.project(&[0, 2, 3]).unwrap(), clean().project(&[0, 2, 3]).unwrap());
        folder.ok(&format!("sql `SELECT * FROM 'in.csv'` {flag} -o sql.arrows"));
        assert_eq!(folder.read("sql.arrows"), found);
    }
}

#[test]
fn two_separators_that_both_fit_are_not_guessed() {
    let folder = Folder::with_csv("name;price, EUR\nx;1,5\n");
    folder.fails("convert in.csv t.fletch", 1, &["line 1", "--separator"]);
    assert_eq!(folder.sql("SELECT * FROM 'in.csv'", "--separator ;"), ["x,1.5"]);
}

#[test]
fn the_extension_tsv_names_the_separator() {
    let folder = Folder::new();
    folder.write("in.tsv", "id\tlast, first\n1\tLee, B\n");
    assert_eq!(folder.sql("SELECT id + 1 FROM 'in.tsv'", ""), ["2"]);
}

#[test]
fn one_column_with_commas_gets_advice_that_keeps_its_rows() {
    let folder = Folder::with_csv("name\nLee, B\nRoy, A\n");
    folder.fails("convert in.csv t.fletch", 1, &["line 1", "--separator tab"]);
    assert_eq!(folder.sql("SELECT count(name) FROM 'in.csv'", "--separator tab"), ["2"]);
}

#[test]
fn broken_rows_are_refused_with_their_line() {
    for (text, mentions) in [
        ("a,b\n\"two\nlines\",1\n\nx,2,3\ny,4\n", ["line 5", "3 fields"]),
        ("a,b\nx,y\nno,quotes,here\n", ["line 3", "3 fields"]),
        ("a,b\r\nx,1\r\ny\r\nz,3\r\n", ["line 3", "1 field"]),
        ("a,b\nx,1\ny,\"open\nz,3\n", ["line 3", "--no-quotes"]),
        ("a,b\nx,1\n\"Hi\" she said,2\n", ["line 3", "--no-quotes"]),
        ("", ["in.csv", "empty"]),
    ] {
        Folder::with_csv(text).fails("convert in.csv t.fletch", 1, &mentions);
    }
    let folder = Folder::with_csv("a,b\n\"Hi\" she said,2\n");
    assert_eq!(folder.sql("SELECT length(a) FROM 'in.csv'", "--no-quotes"), ["13"]);
    let folder = Folder::with_csv(b"a\nok\n\x81 \n");
    folder.fails("convert in.csv t.fletch --text-encoding shift_jis", 1, &["line 3"]);
}

#[test]
fn rows_that_may_not_be_data_are_pointed_out() {
    let count = "sql `SELECT count(*) FROM 'in.csv'` -o - --no-output-header";
    for (text, mentions, flag, before, after) in [
        ("a,b\nx,1\n,\ny,2\n,\n", ["2 empty rows", "line 3"], "--keep-empty-rows", "2\n", "4\n"),
        ("a\nx\n\ny\n", ["1 empty row", "line 3"], "--keep-empty-rows", "2\n", "3\n"),
        ("a,b\nx,1\nTOTAL,1\n\n", ["total", "line 3"], "--skip-last 1", "2\n", "1\n"),
        ("By B,Sales\nid,n\n1,2\n", ["'By B=text'", "line 2"], "--skip-rows 1", "2\n", "1\n"),
        ("x,1\ny,2\n", ["header", "line 1"], "--no-header", "1\n", "2\n"),
    ] {
        let folder = Folder::with_csv(text);
        assert_eq!(folder.warns(count, &[&mentions[..], &[flag]].concat()), before);
        assert_eq!(folder.ok(&format!("{count} {flag}")), after);
    }
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let folder = Folder::with_csv(",a,a,\n0,x,y,\n");
    assert_eq!(
        folder.warns("sql `SELECT * FROM 'in.csv'` -o -", &["a_3"]),
        "column_1,a,a_3\n0,x,y\n"
    );
    assert_eq!(Folder::with_csv(",a\nx,y\n").sql("SELECT column_1 FROM 'in.csv'", ""), ["x"]);
    assert_eq!(Folder::with_csv("a;b\n").table("in.csv").num_columns(), 2);
}

#[test]
fn a_field_may_be_longer_than_any_buffer() {
    let long = "é\"\n,".repeat(60_000);
    let folder = Folder::with_csv(format!("a,b\n\"{}\",1\n", long.replace('"', "\"\"")));
    assert!(folder.table("in.csv").column(0).as_string::<i32>().value(0) == long);
}
