//! The types of CSV columns. No value is changed, and none becomes null unannounced.

use crate::folder::Folder;

/// A file with these values in column `x`.
fn column(values: &[&str]) -> Folder {
    Folder::with_csv(values.iter().fold("n\tx\n".to_owned(), |text, x| format!("{text}1\t{x}\n")))
}

/// The type of `x` and its values as they are written again, and then any warning.
fn read(values: &[&str], flags: &str) -> (String, String) {
    let folder = column(values);
    let (_, warning) = folder.run(&format!("convert in.csv t.arrows {flags}"), 0);
    let table = folder.read("t.arrows");
    let shown = (0..values.len()).map(|row| {
        let options = arrow::util::display::FormatOptions::new().with_null("NULL");
        let column = arrow::util::display::ArrayFormatter::try_new(table.column(1), &options);
        column.unwrap().value(row).to_string()
    });
    (format!("{}: {}", table.column(1).data_type(), shown.collect::<Vec<_>>().join(" ")), warning)
}

#[test]
fn each_column_gets_a_type_that_holds_its_values() {
    let cases: [(&[&str], _); 24] = [
        (&["1.2.3", "1.10.2"], "Utf8: 1.2.3 1.10.2"),
        (&["-9223372036854775808", ""], "Int64: -9223372036854775808 NULL"),
        (&["18446744073709551615", "0"], "UInt64: 18446744073709551615 0"),
        (&["18446744073709551615", "-1"], "Decimal128(38, 0): 18446744073709551615 -1"),
        (&["9007199254740993", "0.5"], "Decimal128(38, 1): 9007199254740993.0 0.5"),
        (&["0.1234567890123456789"], "Decimal128(38, 19): 0.1234567890123456789"),
        (&["0.30000000000000004", "1.000000000000000056e-01"], "Float64: 0.30000000000000004 0.1"),
        (&["-0", "5e-324", "NaN", "-inf", ".5"], "Float64: -0.0 5e-324 NaN -inf 0.5"),
        (&["1.234", "2.5"], "Float64: 1.234 2.5"),
        (&["1.234"], "Float64: 1.234"),
        (&["+5", "-3"], "Int64: 5 -3"),
        (&["90210", "01234"], "Utf8: 90210 01234"),
        (&["+4930123456"], "Utf8: +4930123456"),
        (&["1.2.3", "10.0.0.1"], "Utf8: 1.2.3 10.0.0.1"),
        (&["\"\"", "", " a ", "NA", "null"], "Utf8:  NULL  a  NA null"),
        (&["\"1\"", "\"\""], "Int64: 1 NULL"),
        (&["", ""], "Utf8: NULL NULL"),
        (&["01/01/2024", "2/2/2024"], "Date32: 2024-01-01 2024-02-02"),
        (
            &["2024-03-01", "2024-03-01 7:05"],
            "Timestamp(µs): 2024-03-01T00:00:00 2024-03-01T07:05:00",
        ),
        (&["1/31/2024 1:05:09 pm"], "Timestamp(µs): 2024-01-31T13:05:09"),
        (&["2024-03-01T01:00:00+02:00"], "Timestamp(µs, \"UTC\"): 2024-02-29T23:00:00Z"),
        (
            &["2024-03-01T01:00:00.000000001Z"],
            "Timestamp(ns, \"UTC\"): 2024-03-01T01:00:00.000000001Z",
        ),
        (&["23:59:59.5"], "Time64(µs): 23:59:59.500"),
        (&["2:10", "3:05"], "Utf8: 2:10 3:05"),
    ];
    for (values, expected) in cases {
        assert_eq!(read(values, ""), (expected.to_owned(), String::new()));
    }
}

#[test]
fn a_doubtful_column_stays_text_with_a_warning() {
    let cases: [(&[&str], _, _, _); 10] = [
        (&["01.02.24"], "line 2", "--date-format %d.%m.%y", "Date32: 2024-02-01"),
        (&["$1,234.50", "-$3"], "line 2", "--type x=text", ""),
        (&["1", "2", "n/a"], "line 4", "--null n/a", "Int64: 1 2 NULL"),
        (&["2024-02-28", "2024-02-30"], "line 3", "--null 2024-02-30", "Date32: 2024-02-28 NULL"),
        (&["13/01/2024", "01/13/2024"], "line 3", "--type x=text", "Utf8: 13/01/2024 01/13/2024"),
        (&["13/01/24"], "line 2", "--date-format %d/%m/%y", "Date32: 2024-01-13"),
        (&["1e-999", "1"], "line 2", "--type x=float", "Float64: 0.0 1.0"),
        (&["1.234.567"], "line 2", "--decimal-mark comma", "Int64: 1234567"),
        (&["2024-01-01 00:00Z", "2024-01-01 00:00"], "line 3", "--type x=text", ""),
        (&["2016-12-31 23:59:59", "2016-12-31 23:59:60"], "line 3", "--type x=text", ""),
    ];
    for (values, line, flag, expected) in cases {
        let (found, warning) = read(values, "");
        assert_eq!(found, format!("Utf8: {}", values.join(" ")));
        assert!(
            warning.contains(line) && warning.contains(flag.split(' ').next().unwrap()),
            "{warning}"
        );
        let expected = if expected.is_empty() { found } else { expected.to_owned() };
        assert_eq!(read(values, flag), (expected, String::new()));
    }
}

#[test]
fn a_reading_that_could_surprise_is_announced() {
    let cases: [(&[&str], _); 3] = [
        (&["1", "\"\""], "Int64: 1 NULL"),
        (&["1,234,567", "12"], "Int64: 1234567 12"),
        (&["1,5"], "Float64: 1.5"),
    ];
    for (values, expected) in cases {
        let (found, warning) = read(values, "");
        assert!(found == expected && warning.contains("--type x=text"), "{found}: {warning}");
    }
}

#[test]
fn ambiguous_dates_and_numbers_need_a_flag() {
    let dates = ["01/01/2024", "01/02/2024"];
    let mentions = ["in.csv", "line 3", "\"x\"", "01/02/2024", "--date-format %d/%m/%Y"];
    column(&dates).fails("convert in.csv t.fletch", 1, &mentions);
    assert_eq!(read(&dates, "--date-format %d/%m/%Y").0, "Date32: 2024-01-01 2024-02-01");
    assert_eq!(read(&dates, "--date-format %m/%d/%Y").0, "Date32: 2024-01-01 2024-01-02");
    assert_eq!(read(&dates, "--type x=text").0, "Utf8: 01/01/2024 01/02/2024");
    assert_eq!(read(&["20240131"], "--date-format %Y%m%d").0, "Date32: 2024-01-31");

    let numbers = ["7", "1,234"];
    column(&numbers).fails("convert in.csv t.fletch", 1, &["line 3", "1,234", "--decimal-mark"]);
    assert_eq!(read(&numbers, "--decimal-mark point").0, "Int64: 7 1234");
    assert_eq!(read(&numbers, "--decimal-mark comma").0, "Float64: 7.0 1.234");
    Folder::with_csv("a;b\nx;1.234\n").fails("convert in.csv t.fletch", 1, &["--decimal-mark"]);
    let settled = Folder::with_csv("a;b\n0.5;1.234\n");
    assert_eq!(settled.sql("SELECT b FROM 'in.csv'", ""), ["1.234"]);
}

#[test]
fn the_last_row_counts_as_much_as_the_first() {
    for (last, expected) in [("0.5", "Float64"), ("007", "Utf8"), ("x", "Utf8")] {
        let mut values = vec!["1"; 20_000];
        values.push(last);
        let (found, _) = read(&values, "");
        assert!(found.starts_with(expected) && found.ends_with(last), "{last}");
    }
}

#[test]
fn a_given_type_takes_only_values_that_fit() {
    assert_eq!(read(&["007", "12.0"], "--type X=uint8").0, "UInt8: 7 12");
    assert_eq!(read(&["1.50", "2e1"], "--type x=decimal(4,1)").0, "Decimal128(4, 1): 1.5 20.0");
    assert_eq!(read(&["1", "FALSE"], "--type x=bool").0, "Boolean: true false");
    for (misfit, data_type) in [
        ("256", "uint8"),
        ("1.5", "int"),
        ("x", "float"),
        ("1e39", "float32"),
        ("1.25", "decimal(4,1)"),
        ("1000", "decimal(4,1)"),
        ("2024-01-01 10:00", "date"),
        ("2024-01-01 10:00Z", "timestamp"),
        ("2024-01-01 10:00:00.5", "Timestamp(s)"),
    ] {
        let line = format!("convert in.csv t.fletch --type x={data_type}");
        column(&["", misfit]).fails(&line, 1, &["in.csv", "line 3", "\"x\"", misfit]);
    }
    column(&["1"]).fails("convert in.csv t.fletch --type y=int", 1, &["\"y\"", "\"n\", \"x\""]);
}
