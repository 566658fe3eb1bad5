//! The Parquet export, read with DuckDB.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn query(lab: &Lab, statements: &[&str]) -> Vec<Value> {
    let (python, script) = (in_python_environment("bin/python"), in_tests("sql/query.py"));
    let ran = lab.run(Route::Untraced, &[&[&python, "-B", script.to_str().unwrap()], statements].concat()).ok();
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_table_holds_what_the_json_log_does() {
    let lab = Lab::new();
    lab.cltrace(&["record", "-q", "-o", "t.parquet", "--fail", "clFinish=-5@1", "--", &program("graph")]);
    let (calls, rows) = (lab.calls(&[]), query(&lab, &["select * exclude start_time from 't.parquet'"]).remove(0));
    assert_eq!(rows.as_array().unwrap().len(), calls.len());
    for (call, row) in calls.iter().zip(rows.as_array().unwrap()) {
        for (key, value) in call.as_object().unwrap() {
            let cell = match row.get(key).unwrap_or_else(|| panic!("no column {key}")) {
                Value::String(text) if value.is_object() || value.is_array() => serde_json::from_str(text).unwrap(),
                cell => cell.clone(),
            };
            assert_eq!(&cell, value, "{key} of {call}");
        }
    }
    assert!(calls.iter().any(|call| call["injected"] == true && call["backtrace"].is_array()));

    let sum = |name, key: &str| named(&calls, name).iter().map(|call| call[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!(sum("clEnqueueNDRangeKernel", "device_duration_ns"), lab.report()["kernels"][0]["total_ns"]);
    assert_eq!(sum("clEnqueueWriteBuffer", "bytes"), 10 << 17);
}

#[test]
fn a_command_that_ends_late_has_its_times_and_so_have_the_rest() {
    let lab = Lab::new();
    lab.record(&[&program("held_back"), "80000"]).ok();
    lab.read(&["export", "-o", "t.parquet"]);
    let statement = "select count(*) as commands, count(device_start_ns) as timed, arg_max(queue, device_start_ns) as last \
        from 't.parquet' where queue is not null";
    assert_eq!(query(&lab, &[statement])[0], json!([{"commands": 80_001, "timed": 80_001, "last": "queue#1"}]));
}

#[test]
fn the_queries_of_the_manual_answer_for_a_file_from_each_rank() {
    let lab = Lab::new();
    for rank in ["0", "1"] {
        let mut command =
            lab.command(Route::Untraced, &[CLTRACE, "record", "-q", "-o", "job.%r.parquet", &program("graph")]);
        command.env("OMPI_COMM_WORLD_RANK", rank).env("OMPI_COMM_WORLD_SIZE", "2").run().ok();
    }
    fs::copy(lab.file("job.0.parquet"), lab.file("app.parquet")).unwrap();
    let manual = fs::read_to_string(in_tests("../docs/sql.md")).unwrap();
    let statements: Vec<_> = manual.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let [sizes, transfers, ranks] = query(&lab, &statements).try_into().unwrap();
    assert_eq!(json!([sizes[0]["kernel_name"], sizes[0]["launches"]]), json!(["spin", 20]));
    assert_eq!(json!([transfers[0]["transfers"], transfers[0]["mib"]]), json!([10, 1.25]));
    assert!(transfers[0]["buffer"].as_str().unwrap().starts_with("buffer#"), "{transfers}");
    let mut each: Vec<_> = ranks.as_array().unwrap().iter().map(|row| row["rank"].as_u64().unwrap()).collect();
    each.sort_unstable();
    assert_eq!(each, [0, 1]);
}
