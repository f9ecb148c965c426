//! What people see: warnings, progress bars, figures and tables.

use std::fmt;
use std::io::{self, Write};
use std::sync::{LazyLock, OnceLock};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};

/// Draws on standard error, and only if that is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the warnings in place of standard error.
pub(crate) static LISTENER: OnceLock<fn(String)> = OnceLock::new();

/// Prints a warning on standard error, above any progress bar.
macro_rules! warning {
    ($($text:tt)+) => { $crate::terminal::print_warning(format_args!($($text)+)) };
}
pub(crate) use warning as warn;

pub(crate) fn print_warning(text: fmt::Arguments) {
    match LISTENER.get() {
        Some(listener) => listener(text.to_string()),
        None => _ = BARS.suspend(|| writeln!(io::stderr(), "warning: {text}")),
    }
}

/// A bar that counts the bytes of the input. It clears itself when dropped.
pub(crate) fn bytes_bar(action: &'static str, bytes: u64) -> ProgressBar {
    bar(action, bytes, "{decimal_bytes} of {decimal_total_bytes}")
}

pub(crate) fn count_bar(action: &'static str, items: u64) -> ProgressBar {
    bar(action, items, "{human_pos} of {human_len}")
}

fn bar(action: &'static str, len: u64, amount: &str) -> ProgressBar {
    let template = ["{prefix} {wide_bar} ", amount, ", {eta} left"].concat();
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    BARS.add(ProgressBar::new(len).with_style(style).with_prefix(action))
}

/// Such as `1 row` and `1,024 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Such as `712 B` and `12.3 MB`.
pub(crate) fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["B", "kB", "MB", "GB"] {
        match unit {
            "B" if bytes < 1000 => return format!("{bytes} B"),
            _ if value < 999.5 => return format!("{} {unit}", figure(value)),
            _ => value /= 1000.0,
        }
    }
    format!("{} TB", figure(value))
}

/// About three digits, or a dash for the quotient of nothing.
pub(crate) fn figure(value: f64) -> String {
    match value {
        _ if !value.is_finite() => "-".to_owned(),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => HumanCount(value.round() as u64).to_string(),
    }
}

/// Such as `2.50 times smaller`. The first word is for a `new` that is less than `old`.
pub(crate) fn times(old: f64, new: f64, [less, more]: [&str; 2]) -> String {
    match new <= old {
        true => format!("{} times {less}", figure(old / new)),
        false => format!("{} times {more}", figure(new / old)),
    }
}

/// Text from a file, with its control characters spelt out so that it cannot drive the terminal.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

pub(crate) fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The start of a value in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    format!("{:?}", shorten(text, 40))
}

/// A flag's value as it must be typed in a shell.
pub(crate) fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_alphanumeric() || "_-=.".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", visible(text).replace('\'', r"'\''")),
    }
}

/// Lays out rows without borders. A heading that starts with `>` has its column on the right.
pub(crate) fn report(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
