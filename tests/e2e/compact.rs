//! `cltrace compact`, on traces that were made without `record`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use cltrace_schema::format::block::Content;

use crate::support::*;

fn checkpoints(trace: &[u8]) -> usize {
    blocks::split(trace).iter().filter(|(header, _)| header.content() == Some(Content::Checkpoint)).count()
}

#[test]
fn a_compacted_trace_gives_the_same_answers_without_its_program() {
    let lab = Lab::new();
    lab.run(Route::Untraced, &["cp", &program("phases"), "phases"]).ok();
    lab.run(Route::Preload, &["./phases"]).ok();
    fs::set_permissions(lab.file(Lab::TRACE), Permissions::from_mode(0o640)).unwrap();
    let answers = || ["report", "errors", "leaks"].map(|reader| lab.read(&[reader, "--json"]).out);
    let (expected, before) = (answers(), fs::read(lab.file(Lab::TRACE)).unwrap());
    assert_has(&expected[1], &["phases.c"]);

    assert_has(&lab.read(&["compact"]).out, &["t.cltrace: ", ", from "]);
    fs::remove_file(lab.file("phases")).unwrap();
    let once = fs::read(lab.file(Lab::TRACE)).unwrap();
    assert!(answers() == expected && once.len() < before.len() / 2);
    assert!(checkpoints(&before) == 0 && checkpoints(&once) > 0);

    lab.read(&["compact"]);
    assert!(answers() == expected);
    let twice = fs::read(lab.file(Lab::TRACE)).unwrap();
    assert_eq!((checkpoints(&twice), blocks::split(&twice).len()), (checkpoints(&once), blocks::split(&once).len()));
    assert_eq!(fs::metadata(lab.file(Lab::TRACE)).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(lab.files(), [Lab::TRACE]);
}

#[test]
fn a_trace_that_is_being_written_or_is_cut_is_left_as_it_was() {
    let lab = Lab::new();
    let is_refused = |why| {
        let (before, ran) = (fs::read(lab.file(Lab::TRACE)).unwrap(), lab.cltrace(&["compact", Lab::TRACE]));
        assert_has(&ran.err, &["t.cltrace is left as it was", why]);
        assert!(ran.status.code() == Some(2) && fs::read(lab.file(Lab::TRACE)).unwrap() == before);
    };
    let (mut child, _lines, _) = Lab::start(&mut lab.command(Route::Preload, &[&program("hang")]));
    wait_until(|| lab.count("clWaitForEvents") == 1);
    is_refused("still recording");

    child.kill().and_then(|()| child.wait()).unwrap();
    let killed = lab.errors();
    lab.read(&["compact"]);
    assert!(killed.len() == 1 && lab.errors() == killed);

    let whole = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file(Lab::TRACE), &whole[..whole.len() - 10]).unwrap();
    is_refused("it is cut");
}
