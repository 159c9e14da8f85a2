//! Runs independent jobs on several threads, and gives their results in order.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// As much as a main thread has, so that what compiles on one thread compiles on several.
const STACK_BYTES: usize = 8 << 20;

/// Applies `work` to every job, on up to `threads` threads of which the caller's is one.
pub fn map<Job: Sync, Done: Send>(
    jobs: &[Job],
    threads: usize,
    cost: impl Fn(&Job) -> usize,
    work: impl Fn(&Job) -> Done + Sync,
) -> Vec<Done> {
    if threads.min(jobs.len()) <= 1 {
        return jobs.iter().map(work).collect();
    }
    // Starting with the largest keeps one late giant from running alone.
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by_key(|&index| Reverse(cost(&jobs[index])));
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut finished = Vec::new();
        while let Some(&index) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            finished.push((index, work(&jobs[index])));
        }
        finished
    };
    let mut finished = thread::scope(|scope| {
        // If the system refuses a thread, the others take its share.
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).ok();
        let spawned: Vec<_> = (1..threads.min(jobs.len())).map_while(spawn).collect();
        let mut finished = worker();
        for handle in spawned {
            finished.extend(handle.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        finished
    });
    finished.sort_unstable_by_key(|&(index, _)| index);
    finished.into_iter().map(|(_, done)| done).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_the_jobs() {
        let jobs: Vec<usize> = (0..1000).collect();
        let squares: Vec<usize> = jobs.iter().map(|job| job * job).collect();
        for threads in [1, 2, 7] {
            assert_eq!(super::map(&jobs, threads, |job| job % 13, |job| job * job), squares);
        }
    }
}
