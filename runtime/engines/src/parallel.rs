//! Spreads the host's own work on an entry over its cores.

/// Returns the results in order. A share whose thread cannot start is done here.
pub fn in_parallel<T: Sync, R: Send>(shares: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Some((own, others)) = shares.split_first() else { return Vec::new() };
    let work = &work;
    std::thread::scope(|scope| {
        let spawn =
            |share| crate::threads::builder().spawn_scoped(scope, move || work(share)).map_err(|_| share);
        let threads: Vec<_> = crate::cores::unpinned(|| others.iter().map(spawn).collect());
        let finish = |spawned: Result<std::thread::ScopedJoinHandle<'_, R>, &T>| match spawned {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(share) => work(share),
        };
        std::iter::once(work(own)).chain(threads.into_iter().map(finish)).collect()
    })
}
