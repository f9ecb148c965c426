//! Joins, aggregates, sorts, strings and functions run whole on the GPU, with a `MemTable`'s answers.
//!
//! `TABLES` in the environment sets how many pairs of tables are tried, and `SEED` gives other ones.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::datasource::listing::ListingOptions;
use datafusion::physical_plan::displayable;
use datafusion::prelude::SessionContext;
use fletch_codec::{Encoding, WriteOptions, Writer};
use fletch_datafusion::FletchFormat;
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::answers::same;
use super::{folder, is_whole, kernel_sources, plan, planning, run, running, set};
use crate::predicates::setting;
use crate::sql::session;

/// Keys of every kind, which repeat and have nulls. Sums of `x` are exact in any order.
fn table(rows: usize, rng: &mut StdRng) -> RecordBatch {
    let mut integers = |values: i64, step: i64| {
        let nulls = *[0.0, 0.1].choose(rng).unwrap();
        let value = |_| {
            (!rng.random_bool(nulls)).then(|| (rng.random_range(0..values) - values / 3) * step)
        };
        Int64Array::from_iter((0..rows).map(value))
    };
    let texts = |numbers: Int64Array| -> ArrayRef {
        let words = ["", "a", "é", "ab%", "a_b", "😀 and then a longer tail ", "ba\\"];
        let text = |n: i64| {
            format!(
                "{}{}{}",
                words[n.rem_euclid(7) as usize],
                n / 49,
                words[(n / 7).rem_euclid(7) as usize]
            )
        };
        Arc::new(StringArray::from_iter(numbers.iter().map(|n| n.map(text))))
    };
    let typed = |array: &dyn Array, data_type| cast(array, &data_type).unwrap();
    let keyed = DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into());
    let decimals = |numbers: Int64Array, factor: i128, precision| -> ArrayRef {
        let values =
            Decimal128Array::from_iter(numbers.iter().map(|n| n.map(|n| i128::from(n) * factor)));
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
    };
    let moments = integers(100_000, 60_000_017);
    let recent = arrow::compute::kernels::numeric::add(
        &integers(300_000, 1801),
        &Int64Array::new_scalar(1_500_000_000),
    );
    let zoned = |zone: &str| {
        typed(recent.as_ref().unwrap(), DataType::Timestamp(TimeUnit::Second, Some(zone.into())))
    };
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef),
        ("near", typed(&integers(900, 1), DataType::Int32)),
        ("far", Arc::new(integers(3000, 1 << 40))),
        ("tiny", typed(&integers(9, 1), DataType::Int8)),
        ("flag", typed(&integers(2, 1), DataType::Boolean)),
        ("price", decimals(integers(2000, 5), 1, 15)),
        ("huge", decimals(integers(500, 1), 1 << 70, 30)),
        ("day", typed(&typed(&integers(4000, 7), DataType::Int32), DataType::Date32)),
        ("at", typed(&moments, DataType::Timestamp(TimeUnit::Millisecond, None))),
        ("utc", typed(&moments, DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())))),
        (
            "x",
            Arc::new(Float64Array::from_iter(
                integers(999, 1).iter().map(|n| n.map(|n| n as f64 / 8.0)),
            )),
        ),
        ("york", zoned("America/New_York")),
        ("india", zoned("+05:30")),
        ("y", typed(&integers(99, 1), DataType::Float32)),
        ("word", typed(&texts(integers(60, 1)), DataType::Utf8View)),
        ("text", texts(integers(50_000, 1))),
        ("view", typed(&texts(integers(50_000, 1)), DataType::Utf8View)),
        ("label", typed(&texts(integers(30, 1)), keyed)),
    ])
    .unwrap()
}

/// Each has the tables `t` and `u`, and an order that leaves no ties.
fn queries() -> Vec<String> {
    let mut all = Vec::new();
    let keys = ["near", "far", "price", "huge", "day", "text", "view"];
    let residuals = ["", "AND t.tiny < u.tiny", "AND t.word = u.word AND t.flag = u.flag"];
    for (number, kind) in
        ["INNER", "LEFT", "RIGHT", "FULL"].into_iter().cycle().take(12).enumerate()
    {
        let key = keys[number % keys.len()];
        let rest = residuals[number % residuals.len()];
        all.push(format!(
            "SELECT t.id, u.id, t.text, u.view, u.price + 1, t.label, u.flag \
             FROM (SELECT * FROM t WHERE id % {} = 0) t {kind} JOIN u ON t.{key} = u.{key} {rest} ORDER BY 1, 2",
            [2, 97][number % 2]
        ));
        let (kept, other) = [("t", "u"), ("u", "t")][number / 2 % 2];
        let not = ["", "NOT"][number % 2];
        let exists = format!("{not} EXISTS (SELECT 1 FROM {other} WHERE t.{key} = u.{key} {rest})");
        let or = if number >= 8 { "OR tiny = 1" } else { "" };
        all.push(format!("SELECT id, word FROM {kept} WHERE {exists} {or} ORDER BY id"));
    }
    for key in ["near", "far", "tiny, flag", "huge", "day, price", "text", "label, far"] {
        let order = Vec::from_iter(key.split(", ").map(|key| format!("{key} DESC"))).join(", ");
        all.push(format!(
            "SELECT {key}, count(*), count(near), sum(near), sum(huge), avg(price), avg(x), min(day), max(y), \
             min(x), max(flag), count(DISTINCT word), sum(DISTINCT tiny), sum(x) FILTER (WHERE flag) \
             FROM t GROUP BY {key} HAVING count(*) < 9999 ORDER BY {order}"
        ));
    }
    for parts in [["year", "quarter", "month", "day"], ["doy", "dow", "isodow", "hour"]] {
        let columns = ["day", "at", "utc", "york"]
            .map(|of| parts.map(|part| format!("date_part('{part}', {of})")));
        all.push(format!("SELECT {} FROM t ORDER BY id", columns.concat().join(", ")));
    }
    for part in ["year", "quarter", "month", "week", "day", "hour", "minute", "second"] {
        let columns =
            ["at", "utc", "york", "india"].map(|of| format!("date_trunc('{part}', {of})"));
        all.push(format!("SELECT {} FROM t ORDER BY id", columns.join(", ")));
    }
    for pattern in ["a%", "%é", "%a%1%b%", "_1%", "%_😀%_ ", "%b\\%%", "a\\_b_%", "%\\\\", "%%1_"]
    {
        all.push(format!(
            "SELECT text LIKE '{pattern}', word NOT LIKE '{pattern}' FROM u ORDER BY id"
        ));
    }
    all.extend(
        [
            "SELECT id FROM t WHERE near NOT IN (SELECT near FROM u) ORDER BY id",
            "SELECT id FROM t WHERE near NOT IN (SELECT near FROM u WHERE near > 9) ORDER BY id",
            "SELECT id FROM t WHERE far NOT IN (SELECT far FROM u WHERE id % 2 = 7) ORDER BY id",
            "SELECT t.id, u.id FROM t LEFT JOIN (SELECT * FROM u WHERE id < 0) u ON t.near = u.near ORDER BY 1",
            "SELECT count(*), sum(t.id) FROM t JOIN u ON t.near IS NOT DISTINCT FROM u.near",
            "SELECT count(*), sum(t.id) FROM t JOIN u ON t.far IS NOT DISTINCT FROM u.far",
            "SELECT count(*), sum(u.x) FROM t JOIN u ON t.label = u.label AND t.id < 50",
            "SELECT count(*), max(t.id - u.id) FROM t JOIN u ON t.near < u.tiny AND u.id < 20",
            "SELECT count(*), sum(t.x), min(u.day) FROM t JOIN u ON t.id = u.id WHERE t.id % 2 = 7",
            "SELECT a.id, b.text, c.text FROM u a JOIN t b ON a.id = b.id LEFT JOIN t c ON b.near = c.id WHERE a.id % 211 = 0 ORDER BY 1",
            "SELECT id FROM t WHERE price > (SELECT avg(u.price) FROM u JOIN t USING (id)) ORDER BY id",
            "SELECT t.id FROM u JOIN t USING (near) ORDER BY t.id",
            "SELECT t.id FROM u RIGHT JOIN t USING (far) ORDER BY t.id DESC",
            "SELECT u.id FROM (SELECT near FROM t WHERE id % 9 < 8 AND id % 11 < 10) t JOIN u USING (near) ORDER BY u.id",
            "SELECT DISTINCT near, tiny FROM t ORDER BY 1 NULLS FIRST, 2 DESC NULLS LAST",
            "SELECT count(DISTINCT text), count(DISTINCT far) FROM t",
            "SELECT tiny, round(var(x), 3), round(var_pop(x), 3), round(stddev(x), 5), round(stddev_pop(y), 5) FROM t GROUP BY 1 ORDER BY 1",
            "SELECT far, round(stddev(x), 5), var_pop(x) > 9.01 FROM u GROUP BY 1 ORDER BY 1",
            "SELECT far, sum(huge) / sum(abs(price) + 1), sum(huge) % 7 FROM t GROUP BY 1 ORDER BY 1",
            "SELECT * FROM t ORDER BY text DESC, id LIMIT 7",
            "SELECT * FROM t ORDER BY flag, x DESC, y, id LIMIT 1001 OFFSET 77",
            "SELECT id FROM t ORDER BY huge, label DESC, at, id",
            "SELECT substr(text, 2, 3), substr(view, 3), left(word, 1), length(text), text < view, word >= 'é' FROM u ORDER BY id",
            "SELECT id FROM t WHERE word IN ('a0', 'é0a', '0', 'a0a', NULL) OR label = '0a' ORDER BY id",
            "SELECT CASE WHEN flag THEN text WHEN tiny > 0 THEN 'other' END, coalesce(view, word, '-'), nullif(word, '0') FROM u ORDER BY id",
            "SELECT abs(near), abs(x), abs(price), round(x), round(x, 2), round(price, 1), round(price, -1), nullif(tiny, 1), \
             CAST(flag AS INT) a, CAST(flag AS DOUBLE) b, y * y, extract(minute FROM at), extract(second FROM at) FROM u ORDER BY id",
            "SELECT CAST(x AS INT) a, CAST(y AS BIGINT) b, CAST(x AS DECIMAL(9, 2)) c, CAST(y AS DECIMAL(5, -1)) d, \
             CAST(x * 1.1e19 AS DECIMAL(38, 15)) e, CAST(abs(x) - 0.5 AS BIGINT UNSIGNED) f FROM u ORDER BY id",
        ]
        .map(String::from),
    );
    all
}

/// The tables in memory, and as files for a session that uses the GPU or only plans for it.
async fn sessions(seed: u64, runs: bool) -> ([SessionContext; 2], [TempDir; 2]) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let [t, u] = [9000, 1500].map(|rows| table(rows, rng));
    let mut options =
        WriteOptions::default().with_row_group_rows([2048, 1500, 250][seed as usize % 3]);
    if seed % 2 == 1 {
        options = options
            .with_encoding("near", Encoding::DeltaPafl)
            .with_encoding("price", Encoding::Dictionary);
    }
    let folders = [
        folder(&[t.slice(0, 8700), t.slice(8700, 300)], &options),
        folder(std::slice::from_ref(&u), &options),
    ];
    let gpu =
        if runs { running(folders[0].path()).await.0 } else { planning(folders[0].path()).await };
    let listing = ListingOptions::new(Arc::new(FletchFormat::new()));
    gpu.register_listing_table("u", folders[1].path().to_str().unwrap(), listing, None, None)
        .await
        .unwrap();
    set(&gpu, "datafusion.execution.target_partitions", 1 + seed % 4).await;
    let memory = session();
    for (name, table) in [("t", t), ("u", u)] {
        // In the types that the files are read as.
        let schema = gpu.table_provider(name).await.unwrap().schema();
        let columns = table.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(column, field)| cast(column, field.data_type()).unwrap()).collect();
        memory.register_batch(name, RecordBatch::try_new(schema, columns).unwrap()).unwrap();
    }
    ([memory, gpu], folders)
}

#[tokio::test]
async fn every_kind_of_query_is_planned_whole() {
    let ([_, gpu], _folders) = sessions(3, false).await;
    let mut refused = Vec::new();
    for query in queries() {
        let plan = plan(&gpu, &query).await.expect(&query);
        if !is_whole(&plan) {
            let shown = displayable(plan.as_ref()).indent(false);
            refused.push(format!("{query}\n{shown}"));
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

#[tokio::test]
#[ignore = "needs NVRTC"]
async fn generated_kernels_compile() {
    let ([_, gpu], _folders) = sessions(0, false).await;
    let mut sources = HashSet::new();
    for query in queries() {
        for source in kernel_sources(&plan(&gpu, &query).await.unwrap()) {
            if sources.insert(source.clone()) {
                fletch_kernels::compile(&source, "sm_90").expect(&query);
            }
        }
    }
    assert!(sources.len() > 20, "{}", sources.len());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn every_kind_of_query_runs_whole_and_matches_memory() {
    let seeds = (0..setting("TABLES", 6)).map(|table| 1000 * setting("SEED", 0) + table);
    let check = async |seed| {
        let ([memory, gpu], _folders) = sessions(seed, true).await;
        let mut faults = Vec::new();
        for query in queries() {
            let expected = run(&memory, &query).await.expect(&query);
            let found = run(&gpu, &query).await.expect(&query);
            let differs = found.text.lines().zip(expected.text.lines()).find(|(a, b)| a != b);
            if found.text != expected.text || !found.is_whole {
                faults.push(format!("seed {seed}: {query}\n{:?} {differs:#?}", found.fallbacks));
            }
        }
        faults
    };
    let faults = try_join_all(seeds.map(|seed| tokio::spawn(check(seed)))).await.unwrap().concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn what_the_gpu_cannot_answer_is_the_cpus() {
    let ([memory, gpu], _folders) = sessions(0, true).await;
    let wraps = same(&memory, &gpu, "SELECT sum(t.far * u.far) FROM t JOIN u USING (id)").await;
    assert!(wraps.fallbacks[0].contains("overflows"), "{wraps:?}");
    for value in ["x * 1e40", "x * 1e308", "x * 1e8"] {
        for to in ["INT", "DECIMAL(9, 2)"] {
            let query = format!("SELECT CAST({value} AS {to}) FROM u ORDER BY id");
            assert!(is_whole(&plan(&gpu, &query).await.unwrap()), "{query}");
            for ctx in [&memory, &gpu] {
                assert!(run(ctx, &query).await.is_err(), "{query}");
            }
        }
    }
    let endless = "SELECT count(*) FROM (SELECT 1 FROM u a JOIN u b USING (flag) JOIN t USING (flag) LIMIT 5)";
    assert!(same(&memory, &gpu, endless).await.fallbacks[0].contains("more than"));
    for query in [
        "SELECT sum(t.id / u.tiny) FROM t JOIN u USING (id)",
        "SELECT far, sum(id / tiny) FILTER (WHERE tiny <> 0) FROM t GROUP BY 1",
        "SELECT flag, sum(id / tiny) FILTER (WHERE tiny <> 0) FROM t GROUP BY 1",
    ] {
        for ctx in [&memory, &gpu] {
            let error = run(ctx, query).await.unwrap_err();
            assert!(error.to_string().contains("Divide by zero"), "{query}: {error}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn equal_values_have_no_variance() {
    let ([_, gpu], _folders) = sessions(0, true).await;
    let query = "SELECT tiny FROM t GROUP BY 1 HAVING stddev(tiny * 0.1) + var_pop(tiny / 0.7) > 0";
    let found = run(&gpu, query).await.unwrap();
    assert!(found.is_whole && !found.text.contains("tiny"), "{found:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_join_of_two_sorted_inputs_has_the_order_of_both() {
    let ([memory, gpu], _folders) = sessions(0, true).await;
    let query = "SELECT b.id, a.id FROM (SELECT tiny, id FROM u ORDER BY id LIMIT 900) a \
        JOIN (SELECT id, tiny FROM t ORDER BY id LIMIT 1000) b USING (tiny) ORDER BY b.id, a.id LIMIT 5000";
    same(&memory, &gpu, query).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn row_groups_may_have_more_entries_together_than_their_keys_can_tell() {
    let labels = |first: i32| {
        let values = StringArray::from_iter_values((first..first + 100).map(|n| n.to_string()));
        Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..100), Arc::new(values)))
    };
    let batch = |first| RecordBatch::try_from_iter([("d", labels(first) as ArrayRef)]).unwrap();
    let dir = TempDir::new().unwrap();
    let options = WriteOptions::default().with_row_group_rows(100);
    let mut writer =
        Writer::create(dir.path().join("t.fletch"), batch(0).schema(), options).unwrap();
    [0, 100].into_iter().for_each(|first| writer.write(&batch(first)).unwrap());
    writer.close().unwrap();
    let (gpu, _) = running(dir.path()).await;
    let found = run(&gpu, "SELECT count(*) FROM t WHERE d LIKE '%9'").await.unwrap();
    assert!(found.text.contains("| 20 "), "{found:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn tables_that_may_not_stay_are_loaded_for_each_query() {
    let ([memory, gpu], _folders) = sessions(0, true).await;
    let query = "SELECT u.word, sum(t.x) FROM t JOIN u USING (near) GROUP BY 1 ORDER BY 1";
    for (budget, stays) in [(1000, false), (1 << 30, true)] {
        set(&gpu, "fletch.gpu_cache_bytes", budget).await;
        same(&memory, &gpu, query).await;
        let again = same(&memory, &gpu, query).await;
        assert!(again.is_whole && (again.bytes_scanned == 0) == stays, "{budget}: {again:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_table_that_is_too_long_streams_through_in_slices() {
    let ([memory, gpu], _folders) = sessions(2, true).await;
    set(&gpu, "fletch.gpu_cache_bytes", 1000).await;
    set(&gpu, "fletch.gpu_slice_rows", 2000).await;
    let totals = "SELECT u.word, count(*), count(t.far), sum(t.price), avg(t.price), avg(t.x), min(t.day), \
        max(t.y) FROM t LEFT JOIN u USING (near) GROUP BY 1 ORDER BY 1";
    let streamed = same(&memory, &gpu, totals).await;
    // Five slices of the 37 row groups of `t`, and the 6 of `u` with each.
    assert_eq!(streamed.gpu_row_groups, 37 + 5 * 6);
    assert_eq!(streamed.fallbacks, ["its tables go through the GPU in slices"]);
    for query in queries() {
        same(&memory, &gpu, &query).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn auto_answers_on_the_cpu_while_it_compiles() {
    let ([memory, gpu], _folders) = sessions(0, true).await;
    set(&gpu, "fletch.device", "auto").await;
    set(&gpu, "fletch.gpu_min_rows", 1).await;
    // No other test has these kernels. The second query's is fused.
    for query in [
        "SELECT sum(t.id - u.id * t.id + u.tiny - t.near) FROM t JOIN u USING (far)",
        "SELECT sum(id - near * id + tiny - near) FROM t",
    ] {
        let first = same(&memory, &gpu, query).await;
        assert_eq!(first.gpu_row_groups, 0);
        assert!(first.cpu_row_groups > 0 || first.fallbacks == ["its kernels are compiling"]);
        let mut tries = 0..3000;
        while same(&memory, &gpu, query).await.gpu_row_groups == 0 {
            tries.next().expect("the kernels never arrive");
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn hashed_groups_outgrow_the_small_table() {
    let rows = 700_000;
    // The second column has few keys in the rows that are tried first, and many after them.
    let columns =
        [("few", 9, 9), ("late", 9, rows), ("many", rows, rows)].map(|(name, early, later)| {
            let key = |row: i64| (row % if row < 400_000 { early } else { later }) << 35;
            (name, Arc::new(Int64Array::from_iter_values((0..rows).map(key))) as ArrayRef)
        });
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let dir = folder(std::slice::from_ref(&table), &WriteOptions::default());
    let memory = session();
    memory.register_batch("t", table).unwrap();
    let (gpu, _) = running(dir.path()).await;
    for key in ["few", "late", "many"] {
        let query = format!(
            "SELECT count(*), sum(n * n), max(k) FROM (SELECT {key} k, count(*) n FROM t GROUP BY 1)"
        );
        assert!(same(&memory, &gpu, &query).await.is_whole, "{key}");
    }
}
