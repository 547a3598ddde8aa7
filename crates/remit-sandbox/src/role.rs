//! The other programs that this binary becomes when it is started again with one special argument.

/// The first line of `main`, before any thread starts. It returns only if this process is not part of a sandbox.
pub fn run_helper_if_asked() {
    #[cfg(target_os = "linux")]
    {
        use crate::backend::{HELPER, NURSERY};

        let outcome = match std::env::args_os().nth(1) {
            Some(role) if role == NURSERY => crate::launcher::nursery::run(),
            Some(role) if role == HELPER => crate::helper::run(),
            #[cfg(feature = "kubernetes")]
            Some(role) if let Some(run) = crate::backend::kubernetes::role(&role) => run(),
            _ => return,
        };
        if let Err(error) = &outcome {
            eprintln!("{error}");
        }
        std::process::exit(outcome.is_err().into());
    }
}

/// Does the job of [`run_helper_if_asked`] in a test binary, whose `main` belongs to the test harness.
#[macro_export]
macro_rules! run_helper_before_main {
    () => {
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        #[used]
        #[unsafe(link_section = ".init_array")]
        static RUN_HELPER: extern "C" fn() = {
            extern "C" fn run() {
                $crate::run_helper_if_asked();
            }
            run
        };
    };
}
