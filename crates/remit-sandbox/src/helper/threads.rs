//! A thread for each file tool. One is kept between calls, since starting it costs more than most of them do.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
};

type Job = Box<dyn FnOnce() + Send>;

/// The way to the idle thread, if there is one.
#[derive(Default)]
pub struct Threads(Arc<Mutex<Option<mpsc::Sender<Job>>>>);

impl Threads {
    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (mut job, idle): (Job, _) = (Box::new(job), self.0.clone());
        if let Some(thread) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return thread.send(job).map_err(|_| io::ErrorKind::BrokenPipe.into());
        }
        let work = move || {
            loop {
                job();
                // This ends the thread that was idle before.
                let (sender, next) = mpsc::channel();
                *idle.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
                let Ok(next) = next.recv() else { return };
                job = next;
            }
        };
        thread::Builder::new().spawn(work).map(drop)
    }
}
