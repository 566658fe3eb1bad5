use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::model::command::Sizes;
use crate::model::source::{Compilation, SourceFile};

/// 1024 work-items in groups of 64, where the third argument is 1000.
struct Launch;

impl LaunchValues for Launch {
    fn range(&self) -> (NdRange, [u64; 3]) {
        (NdRange { global: Sizes::Given([1024, 0, 0]), local: Sizes::Given([64, 0, 0]) }, [0; 3])
    }

    fn bytes(&self, parameter: usize) -> Option<&[u8]> {
        (parameter == 2).then_some(&[0xe8, 3, 0, 0])
    }

    fn image_extent(&self, _parameter: usize) -> Option<[u64; 3]> {
        None
    }
}

const HELPERS: &str = "typedef struct { float4 at; float mass; int ids[2]; } Body;
    int twice(int i) { return 2 * i; }
    void put(global int *to, int i) { if (i >= 10) return; to[i] = 1; }
    void elsewhere(global int *p);
    void look(global const int *p);";

fn uses(body: &str) -> Option<String> {
    let source = format!(
        "{HELPERS} kernel void k(global int *a, global const int *b, int n) {{ size_t i = get_global_id(0); {body} }}"
    );
    let source = SourceFile::new(None, source.into(), Vec::new());
    let usage = Compilation { address_bits: Some(64), ..Compilation::new(&source, "") }.usage("k", 3)?;
    let describe = |used: &ParameterUse| {
        let verb = if used.mode.is_write {
            "write"
        } else if used.mode.is_input {
            "read"
        } else {
            "reread"
        };
        let extent = match &used.extent {
            Extent::Bytes { start, shape } => {
                format!(
                    " {start}..{}{}",
                    start + shape.end() as i64,
                    if shape.is_contiguous() { "" } else { " with gaps" }
                )
            }
            _ => String::new(),
        };
        format!("{:?} {verb} {}{extent}", used.certainty, ["a", "b"][used.parameter])
    };
    Some(usage.of_launch(&Launch).iter().map(describe).collect::<Vec<_>>().join("; "))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().map(|(body, expected)| (body, uses(body).unwrap_or("unread".into()), expected));
    let wrong: Vec<_> = wrong.filter(|(_, found, expected)| found != **expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn linear_indices_give_their_bytes() {
    check(&[
        ("a[i] = b[i + 1];", "Exact read b 4..4100; Exact write a 0..4096"),
        ("a[i - 1] = 0;", "Exact write a -4..4092"),
        ("*(a + twice(i)) = 0;", "Exact write a 0..8188 with gaps"),
        ("global int *p = a + n; p[-1]++;", "Exact read a 3996..4000; Exact write a 3996..4000"),
        ("a[get_group_id(0) * get_local_size(0) + get_local_id(0)] = 0;", "Exact write a 0..4096"),
        ("vstore3(vload4(i, b).xyz, i, a);", "Exact read b 0..16384; Exact write a 0..12288"),
        ("((global float3 *)a)[i] = 0;", "Exact write a 0..16384"),
        ("((global Body *)a)[i].mass = 0;", "Exact write a 16..32756 with gaps"),
        ("((global Body *)a)->ids[1] = sizeof(b[0]);", "Exact write a 24..28"),
        ("((global int4 *)a)[0].z = 0;", "Exact write a 8..12"),
        ("atomic_inc(&a[2]);", "Exact read a 8..12; Exact write a 8..12"),
        ("a[b[i]] = 0;", "Exact read b 0..4096; Somewhere write a"),
        ("a[(uchar)i] = 0;", "Somewhere write a"),
        ("a[i % 7] = 0;", "Somewhere write a"),
    ]);
}

#[test]
fn guards_narrow_them() {
    check(&[
        ("if (i >= n) return; a[i] = 0;", "Exact write a 0..4000"),
        ("if (i <= n) a[i] = 0;", "Exact write a 0..4004"),
        ("if (i == 0 || i >= n - 1) return; a[i - 1] = 0;", "Exact write a 0..3992"),
        ("int x = i < n ? b[i] : 0;", "Exact read b 0..4000"),
        ("if (i < n && b[i]) a[i] = 0;", "Exact read b 0..4000; Possible write a 0..4000"),
        ("if (get_local_id(0) == 0) a[get_group_id(0)] = 0;", "Exact write a 0..64"),
        ("int j = get_group_id(0) * 64 + get_local_id(0); if (j < n) a[j] = 0;", "Exact write a 0..4000"),
        ("if (n < 5) a[i] = 0;", ""),
        ("put(a, i); a[20] = 0;", "Exact write a 0..40; Exact write a 80..84"),
        // The subtraction wraps for the first work-item.
        ("if (i - 1 < n) a[i - 1] = 0;", "Possible write a -4..4092"),
        ("if (b[0]) { if (i >= n) return; } a[i] = 0;", "Exact read b 0..4; Possible write a 0..4096"),
        ("if (i >= n) i = n - 1; a[i] = 0;", "Somewhere write a"),
        ("switch (n) { case 1: return; default: i = 0; } a[i] = 0;", "Possible write a"),
    ]);
}

#[test]
fn loops_are_counted_unless_they_can_end_early() {
    check(&[
        ("for (int j = 0; j <= n; j++) a[j] = 0;", "Exact write a 0..4004"),
        ("for (int j = n - 1; j >= 0; --j) a[j] = 0;", "Exact write a 0..4000"),
        ("for (; i < 5 * n; i += get_global_size(0)) a[i] = 0;", "Exact write a 0..20000"),
        ("for (int j = 0; j < 3; j++) a[3 * i + j] = 0;", "Exact write a 0..12288"),
        ("for (int j = 0; j < n; j++) { a[j] = 0; if (b[0]) break; }", "Somewhere write a; Exact read b 0..4"),
        ("for (int j = 0; j < n; j++) { a[j] = 0; j++; }", "Somewhere write a"),
        ("for (int j = 0; j < 4; j++) i++; a[i] = 0;", "Somewhere write a"),
        ("for (uint j = 5; j < n; j--) a[j] = 0;", "Somewhere write a"),
        ("while (b[0]) { return; } a[i] = 0;", "Exact read b 0..4; Possible read b 0..4; Possible write a 0..4096"),
    ]);
}

#[test]
fn a_read_is_an_input_unless_the_kernel_may_have_written_first() {
    check(&[
        ("a[i] = 0; a[i] += 1;", "Exact write a 0..4096; Exact reread a 0..4096"),
        ("for (int j = 0; j < n; j++) a[i] += j;", "Exact read a 0..4096; Exact write a 0..4096"),
        ("for (int j = 0; j < n; j++) a[i] = j == 0 ? 0 : a[i];", "Exact reread a 0..4096; Exact write a 0..4096"),
        ("for (int j = 1; j < n; j++) a[j] = a[j - 1];", "Exact reread a 0..3996; Exact write a 4..4000"),
    ]);
}

#[test]
fn a_pointer_that_is_lost_may_be_used_for_anything() {
    const LOST: &str = "Assumed read a; Assumed write a";
    check(&[
        ("elsewhere(a + 1);", LOST),
        ("look(b);", "Assumed read b"),
        ("elsewhere((global int *)b);", "Assumed read b; Assumed write b"),
        ("global int *all[1] = {a}; all[0][0] = 1;", LOST),
        ("global int *p = a, **q = &p; **q = 1;", LOST),
        ("global int *p = 0; if (n) p = a; *p = 1;", LOST),
        ("*(global int *)(ulong)a = 1;", LOST),
        ("global int (*rows)[4] = (global void *)a; global int *row = rows[1]; *row = 1;", LOST),
        ("size_t *p = &i; i = 5000; *p = 0; a[i] = 0;", "Somewhere write a"),
        ("for (;; j++) int j;", ""),
        ("again: a[i] = 0; goto again;", "unread"),
        ("\n#ifdef cl_khr_fp64\n return; \n#endif\n a[i] = 0;", "unread"),
    ]);
}

proptest! {
    #![proptest_config(Config {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn no_body_writes_a_parameter_that_it_does_not_name(parts in prop::collection::vec(prop::sample::select(&[
        "b", "i", "n", "1", "0x7fffffffffffffff", "int j", "b[i]", "(i)", "[n]", "=", "+=", "++", "*", "&", "-", "<",
        "/", "?", ":", ",", ";", ";", ";", ".x", "(int2)", "if (i)", "else", "for (;;)", "for (int j = 0; j < n; j++)",
        "while (n)", "do", "switch (n) { case 1:", "{", "}", "break;", "return", "twice(i)", "sizeof",
    ][..]), 0..12)) {
        prop_assert!(uses(&parts.join(" ")).is_none_or(|uses| !uses.contains("write a")));
    }
}
