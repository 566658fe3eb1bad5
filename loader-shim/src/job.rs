//! Reads a process's rank in a parallel job from the variables of MPI libraries and Slurm.

use std::env;

use cltrace_schema::format::facts::Job;
use cltrace_schema::settings::Placeholder;

/// Each launcher's variables for the rank and for the number of ranks.
const LAUNCHERS: [(&str, Option<&str>); 5] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMIX_RANK", None),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // A batch script has `SLURM_NTASKS` too, though it runs only once.
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
];

/// `None` outside a parallel job.
pub fn of_environment() -> Option<Job> {
    let number = |name| env::var(name).ok()?.parse().ok();
    let (rank, size) = LAUNCHERS.into_iter().find_map(|(rank, size)| Some((number(rank)?, size)))?;
    // Under `mpirun`, the ranks of one job belong to several of Slurm's steps.
    let of_step = || Some(env::var("SLURM_JOB_ID").ok()? + "." + &env::var("SLURM_STEP_ID").ok()?);
    let name = env::var("PMIX_NAMESPACE").ok().or_else(|| of_step().filter(|_| size == LAUNCHERS[4].1));
    let id = name.map_or(0, |name| xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
    Some(Job { id, rank, size: size.and_then(number) })
}

/// What a placeholder in an output's name stands for, for a process of this machine.
pub fn value_of(placeholder: Placeholder, pid: u32, job: Option<&Job>) -> String {
    match placeholder {
        Placeholder::Pid => pid.to_string(),
        Placeholder::Host => crate::machine::host_name(),
        Placeholder::Rank => job.map_or(0, |job| job.rank).to_string(),
    }
}
