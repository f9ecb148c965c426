//! Random queries, each of which has one right set of rows.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const COLUMNS: [&str; 9] = ["id", "k", "v", "rare", "d", "s", "m", "ts", "f"];
const INTEGERS: [&str; 4] = ["id", "k", "v", "rare"];
const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// Floats are left out of results, since which of `0.0` and `-0.0` comes first is not defined.
const SHOWN: &[&str] = COLUMNS.split_last().unwrap().1;

/// The query of this number. It is the same in every run.
pub(super) fn query(number: u64) -> String {
    let mut generator = Generator { rng: SmallRng::seed_from_u64(number), aliases: 0 };
    if number % 4 == 3 { generator.summary() } else { generator.query() }
}

/// Likewise, one that joins a few rows with many, which may pass through other operators first.
pub(super) fn selective_join(number: u64) -> String {
    Generator { rng: SmallRng::seed_from_u64(number), aliases: 0 }.selective_join()
}

struct Generator {
    rng: SmallRng,
    aliases: usize,
}

/// A `FROM` clause with its `WHERE`, and the aliases whose columns it gives.
struct Rows {
    text: String,
    aliases: Vec<String>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn below(&mut self, end: usize) -> usize {
        self.rng.random_range(0..end)
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    fn column(&mut self, aliases: &[String], names: &[&str]) -> String {
        format!("{}.{}", self.pick(aliases), self.pick(names))
    }

    fn several(&mut self, most: usize, mut one: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..=self.below(most)).map(|_| one(self)).collect()
    }

    fn query(&mut self) -> String {
        match self.below(25) {
            0 => return self.recursion(),
            1..=4 => return self.star(),
            _ => {}
        }
        let Rows { text: rows, aliases } = self.rows(4, true);
        let named = |outputs: Vec<String>| {
            let outputs = outputs.iter().zip(1..).map(|(own, at)| format!("{own} AS o{at}"));
            Vec::from_iter(outputs).join(", ")
        };
        let mut aggregates = self.several(3, |own| own.aggregate(&aliases));
        aggregates.sort();
        aggregates.dedup();
        let values = self.several(3, |own| own.value(&aliases));
        match self.below(10) {
            0..=3 => format!("SELECT {} FROM {rows}", named(aggregates)),
            4 => {
                let top = self.maybe_top(values.len() + aggregates.len());
                let keys = Vec::from_iter((1..=values.len()).map(|at| at.to_string())).join(", ");
                let outputs = named([values, aggregates].concat());
                format!("SELECT {outputs} FROM {rows} GROUP BY {keys} {top}")
            }
            5 => {
                let outputs = [values, vec![self.window(&aliases)]].concat();
                let top = self.maybe_top(outputs.len());
                format!("SELECT {} FROM {rows} {top}", named(outputs))
            }
            6 => format!("SELECT {} FROM {rows} ORDER BY 1", named(values)),
            7 => {
                // With no aliases, the result itself may have two columns of one name.
                let name = self.pick(SHOWN);
                let outputs = Vec::from_iter(aliases.iter().map(|alias| format!("{alias}.{name}")));
                format!("SELECT {} FROM {rows} {}", outputs.join(", "), self.top(outputs.len()))
            }
            _ => {
                let distinct = self.pick(&["", "", "DISTINCT "]);
                let top = self.top(values.len());
                format!("SELECT {distinct}{} FROM {rows} {top}", named(values))
            }
        }
    }

    /// Orders by all outputs, so that no tie decides which rows are kept.
    fn top(&mut self, outputs: usize) -> String {
        let first = self.below(outputs);
        let keys =
            (0..outputs).map(|at| format!("{} {}", (first + at) % outputs + 1, self.direction()));
        format!("ORDER BY {} {}", Vec::from_iter(keys).join(", "), self.limit())
    }

    fn maybe_top(&mut self, outputs: usize) -> String {
        if self.below(2) == 0 { self.top(outputs) } else { String::new() }
    }

    fn direction(&mut self) -> &'static str {
        self.pick(&["ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"])
    }

    fn limit(&mut self) -> String {
        format!(
            "LIMIT {}{}",
            self.pick(&[1, 3, 10, 25, 200]),
            self.pick(&["", "", "", " OFFSET 2"])
        )
    }

    fn value(&mut self, aliases: &[String]) -> String {
        let alias = self.pick(aliases);
        let integer = self.column(aliases, &INTEGERS);
        match self.below(14) {
            0 => format!("{integer} + {}", self.column(aliases, &INTEGERS)),
            1 => format!("CAST({integer} AS VARCHAR)"),
            2 => format!("CAST({alias}.ts AS {})", self.pick(&["TIME", "DATE"])),
            3 => format!("CAST({alias}.{} AS INT)", self.pick(&["s", "m"])),
            4 => format!("-{integer}"),
            _ => self.column(aliases, SHOWN),
        }
    }

    fn aggregate(&mut self, aliases: &[String]) -> String {
        let extreme = self.pick(&["min", "max"]);
        let integer = self.column(aliases, &INTEGERS);
        match self.below(12) {
            0 => "count(*)".into(),
            1 => format!("sum({integer})"),
            2 => format!("count(DISTINCT {})", self.value(aliases)),
            3 => format!("{extreme}({integer}) FILTER (WHERE {})", self.comparison(aliases)),
            4..=7 => format!("{extreme}({integer})"),
            _ => format!("{extreme}({})", self.value(aliases)),
        }
    }

    /// Its frame includes a row's peers, so their order does not matter.
    fn window(&mut self, aliases: &[String]) -> String {
        let integer = self.column(aliases, &INTEGERS);
        let function = self.pick(&["rank()", "count(*)", &format!("max({integer})")]).to_owned();
        let partition = self.column(aliases, &["k", "d", "s"]);
        let order = format!("{} {}", self.column(aliases, &INTEGERS), self.direction());
        format!("{function} OVER (PARTITION BY {partition} ORDER BY {order})")
    }

    fn comparison(&mut self, aliases: &[String]) -> String {
        let alias = self.pick(aliases);
        let integer = self.column(aliases, &INTEGERS);
        let operator = self.pick(&COMPARISONS);
        let number = self.pick(&[30, 300, 2800]);
        let number = self.below(number);
        let hour = self.below(24);
        match self.below(16) {
            0 => format!("CAST({alias}.ts AS TIME) {operator} TIME '{hour:02}:00:00'"),
            1 => format!("CAST({alias}.ts AS DATE) {operator} DATE '1973-01-{:02}'", hour + 1),
            2 => format!("CAST({integer} AS VARCHAR) {operator} '{number}'"),
            3 => format!("CAST({alias}.{} AS INT) {operator} {number}", self.pick(&["s", "m"])),
            4 => format!("CAST({alias}.v AS BOOLEAN) {operator} {}", hour.is_multiple_of(2)),
            5 => format!("TRY_CAST({integer} AS TINYINT) IS {}NULL", self.pick(&["", "NOT "])),
            6 => format!("{alias}.f {operator} {}", self.pick(&["0.0", "100.0", "1e9"])),
            7 => format!("{alias}.s {}LIKE '{hour}%'", self.pick(&["", "NOT "])),
            8 => format!("{integer} IS {}NULL", self.pick(&["", "NOT "])),
            9 => format!("{integer} {}IN ({number}, {hour}, 23, 46)", self.pick(&["", "NOT "])),
            10 => format!("{integer} {operator} {}", self.column(aliases, &INTEGERS)),
            11 => format!("{alias}.d {operator} {hour}"),
            _ => format!("{integer} {operator} {number}"),
        }
    }

    fn condition(&mut self, aliases: &[String], may_nest: bool) -> String {
        let kind = self.below(if may_nest { 14 } else { 9 });
        if kind < 9 {
            let terms = self.several(if kind < 3 { 2 } else { 1 }, |own| own.comparison(aliases));
            return format!("({})", terms.join(self.pick(&[" AND ", " OR "])));
        }
        let not = self.pick(&["", "", "NOT "]);
        let outer = self.column(aliases, &INTEGERS);
        let rows = self.rows(2, false);
        let inner = self.column(&rows.aliases, &INTEGERS);
        let alias = self.alias();
        let exists = format!(
            "{not}EXISTS (SELECT 1 FROM (SELECT {inner} AS {key} FROM {}) {alias} WHERE {alias}.{key} = {outer})",
            rows.text,
            key = self.pick(&INTEGERS),
        );
        match kind {
            9 | 10 => format!("{outer} {not}IN (SELECT {inner} FROM {})", rows.text),
            11 => exists,
            // That makes a mark join.
            12 => format!("({exists} OR {})", self.comparison(aliases)),
            _ => {
                let operator = self.pick(&COMPARISONS);
                let extreme = self.pick(&["min", "max"]);
                format!("{outer} {operator} (SELECT {extreme}({inner}) FROM {})", rows.text)
            }
        }
    }

    fn rows(&mut self, most_tables: usize, may_nest: bool) -> Rows {
        let mut aliases = vec![self.alias()];
        let mut text = format!("{} {}", self.table(may_nest), aliases[0]);
        for _ in 0..self.below(most_tables) {
            let old = self.pick(&aliases);
            let new = self.alias();
            // One side of a condition has few rows for each value, so that results stay small.
            let (table, mut on) = match self.below(8) {
                0 => {
                    let key = self.pick(&["k", "d", "s", "f", "m", "ts"]);
                    ("c".to_owned(), format!("{old}.{key} = {new}.{key}"))
                }
                1 => ("c".to_owned(), format!("({old}.k IS NOT DISTINCT FROM {new}.k)")),
                2 => (self.table(may_nest), format!("{old}.id = {new}.{}", self.pick(&INTEGERS))),
                _ => (self.table(may_nest), format!("{old}.{} = {new}.id", self.pick(&INTEGERS))),
            };
            if self.below(5) == 0 {
                on += &format!(" AND {}", self.comparison(&[old, new.clone()]));
            }
            let kind = match self.below(14) {
                0..=6 => "INNER",
                7..=10 => self.pick(&["LEFT", "LEFT", "RIGHT", "FULL"]),
                _ => self.pick(&["LEFT SEMI", "LEFT ANTI", "RIGHT SEMI", "RIGHT ANTI"]),
            };
            text += &format!(" {kind} JOIN {table} {new} ON {on}");
            match kind {
                "LEFT SEMI" | "LEFT ANTI" => {}
                "RIGHT SEMI" | "RIGHT ANTI" => aliases = vec![new],
                _ => aliases.push(new),
            }
        }
        if self.below(2) == 0 {
            text += &format!(" WHERE {}", self.condition(&aliases, may_nest));
        }
        Rows { text, aliases }
    }

    /// A table, or a subquery with the same columns.
    fn table(&mut self, may_nest: bool) -> String {
        let table = self.pick(&["a", "a", "b", "b", "c"]);
        let alias = [self.alias()];
        let from = format!("{table} {}", alias[0]);
        match self.below(if may_nest { 16 } else { 11 }) {
            0..=7 => table.to_owned(),
            8 => format!("(SELECT * FROM {from} WHERE {})", self.comparison(&alias)),
            9 => format!(
                "(SELECT * FROM e LIMIT {})",
                self.pick(&["10", "100", "300", "200 OFFSET 7"])
            ),
            10 => {
                let order = format!("{} {}", self.value(&alias), self.direction());
                format!("(SELECT * FROM {from} ORDER BY {order}, id + 0 {})", self.limit())
            }
            11 => {
                let swapped = "v AS id, id AS k, k AS v, rare, d, s, m, ts, f";
                let second = self.pick(&["*", swapped, "v, id, k, rare, d, s, m, ts, f"]);
                format!("(SELECT * FROM c UNION ALL SELECT {second} FROM b)")
            }
            12 => {
                let key = self.pick(&["k", "v", "id / 3"]);
                let others = COLUMNS[1..8].iter().map(|name| format!("max({name}) AS {name}"));
                let others = Vec::from_iter(others).join(", ");
                format!("(SELECT {key} AS id, {others}, 1.0 AS f FROM {from} GROUP BY 1)")
            }
            13 => {
                let rank = format!("{} AS k", self.window(&alias));
                format!("(SELECT id, {rank}, v, rare, d, s, m, ts, f FROM {from})")
            }
            _ => {
                let Rows { text, aliases } = self.rows(2, false);
                let outputs = COLUMNS.map(|name| format!("{}.{name}", self.pick(&aliases)));
                format!("(SELECT {} FROM {text})", outputs.join(", "))
            }
        }
    }

    /// An aggregate straight over a table, which its scan can do.
    fn summary(&mut self) -> String {
        let alias = [self.alias()];
        let table = self.pick(&["a", "a", "b", "c"]);
        let mut keys = self.several(2, |own| own.key(&alias));
        keys.truncate(self.below(4));
        keys.dedup();
        let mut calls = self.several(4, |own| own.total(&alias));
        calls.sort();
        calls.dedup();
        let outputs = keys.iter().chain(&calls).zip(1..).map(|(own, at)| format!("{own} AS o{at}"));
        let outputs = Vec::from_iter(outputs).join(", ");
        let mut query = format!("SELECT {outputs} FROM {table} {}", alias[0]);
        if self.below(2) == 0 {
            query += &format!(" WHERE {}", self.condition(&alias, false));
        }
        if !keys.is_empty() {
            query += &format!(" GROUP BY {}", keys.join(", "));
        }
        query
    }

    fn key(&mut self, aliases: &[String]) -> String {
        let part = self.pick(&["year", "month", "week", "day", "hour", "minute", "second"]);
        match self.below(8) {
            0 => format!("date_trunc('{part}', ts)"),
            1 => format!("extract({part} FROM ts)"),
            2 => self.pick(&["left(s, 1)", "length(s)", "s || '!'", "coalesce(s, '')"]).into(),
            3 => self.pick(&["abs(k - 150)", "d % 7", "round(m)", "rare IS NULL"]).into(),
            _ => self.value(aliases),
        }
    }

    /// The floats are whole numbers, so the order in which they are added does not show.
    fn total(&mut self, aliases: &[String]) -> String {
        let number = self.pick(&["k", "rare", "d", "m", "m * (1 - m)", "v * k - id", "f + 1"]);
        let call = match self.below(8) {
            0 => format!("count({})", self.pick(&COLUMNS)),
            1 => format!("avg({number})"),
            2 | 3 => format!("sum({number})"),
            _ => return self.aggregate(aliases),
        };
        match self.below(4) {
            0 => format!("{call} FILTER (WHERE {})", self.comparison(aliases)),
            _ => call,
        }
    }

    /// A chain of joins that carries one name from every table, and a small table that filters one.
    fn star(&mut self) -> String {
        let mut aliases = vec![self.alias()];
        let mut text = format!("{} {}", self.table(false), aliases[0]);
        for _ in 0..=self.below(3) {
            let table = self.table(false);
            let key = self.column(&aliases, &["id", "k", "v"]);
            let new = self.alias();
            text += &format!(
                " {} JOIN {table} {new} ON {key} = {new}.id",
                self.pick(&["", "", "LEFT"])
            );
            aliases.push(new);
        }
        let name = self.pick(&["id", "k", "v"]);
        let outputs = Vec::from_iter(aliases.iter().map(|alias| format!("{alias}.{name}")));
        if self.below(3) == 0 {
            return format!(
                "SELECT {} FROM {text} {}",
                outputs.join(", "),
                self.top(outputs.len())
            );
        }
        let key = self.pick(&outputs);
        format!("SELECT {} FROM {text} JOIN c ON c.id = {key}", outputs.join(", "))
    }

    fn selective_join(&mut self) -> String {
        let first = self.below(900);
        let few = format!("(SELECT * FROM c WHERE id BETWEEN {first} AND {first} + 150)");
        let keys = self.several(2, |own| {
            let key = own.pick(&["id", "id", "k", "k", "v", "rare", "s", "m", "ts", "d"]);
            let operator = own.pick(&["=", "=", "=", "IS NOT DISTINCT FROM"]);
            format!("(few.{key} {operator} many.{key})")
        });
        let residual = self.pick(&["", "", " AND few.v < many.v"]);
        let kind = self.pick(&["INNER", "LEFT", "LEFT SEMI", "LEFT ANTI", "RIGHT SEMI", "FULL"]);
        let shown = match kind {
            "LEFT SEMI" | "LEFT ANTI" => "few.id",
            "RIGHT SEMI" => "many.id",
            _ => "few.id, many.v",
        };
        let many = self.table(true);
        let on = keys.join(" AND ");
        format!("SELECT {shown} FROM {few} few {kind} JOIN {many} many ON {on}{residual}")
    }

    /// Each round has other rows to join, and the same to aggregate.
    fn recursion(&mut self) -> String {
        let table = self.pick(&["a", "b"]);
        let key = self.pick(&["id", "v"]);
        let filter = self.comparison(&[table.to_owned()]);
        let step = match self.below(3) {
            0 => format!(
                "x.m FROM r, (SELECT min({key}) AS m FROM {table} WHERE {filter}) x WHERE true"
            ),
            1 => format!(
                "x.id FROM r, (SELECT id FROM {table} ORDER BY {key}, k, id + 0 LIMIT 2) x WHERE true"
            ),
            _ => format!("x.id + 200 FROM r JOIN {table} x ON x.{key} = r.m WHERE true"),
        };
        let first = format!("SELECT 0 AS n, id AS m FROM c WHERE id < {}", 1 + self.below(100));
        format!(
            "WITH RECURSIVE r AS ({first} UNION ALL SELECT r.n + 1, {step} AND r.n < 3) SELECT * FROM r"
        )
    }
}
