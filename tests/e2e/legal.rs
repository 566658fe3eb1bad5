//! Calls that a version or an extension makes legal get no finding, and a failure gets no cause that is not its own.

use crate::support::*;

#[test]
fn the_stand_in_driver_fails_only_when_told_to() {
    let (lab, program) = (Lab::stand_in(), legal_program("plain-launch"));
    lab.record(&[&program]).ok();
    assert_eq!(lab.errors().len(), 0);
    lab.record(&[&program, "-5"]).ok();
    assert_eq!(lab.errors()[0]["status"], -5);
}
