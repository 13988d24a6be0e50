//! A child process that meets signals and ends as it would without us.

use std::ffi::OsStr;
use std::io;
use std::process::{Child, Command, ExitStatus};

/// A command for a program that is found as a shell would find it.
pub fn command(program: &OsStr) -> Command {
    // By itself Windows looks only for `.exe`, while npm installs `npx` and most agents as `.cmd`.
    #[cfg(windows)]
    if let Ok(found) = which::which(program) {
        return Command::new(found);
    }
    Command::new(program)
}

/// A child that is passed the signals sent to this process, and on Linux does not outlive it.
pub struct Supervised {
    pub(crate) child: Child,
    #[cfg(unix)]
    signals: signal_hook::iterator::Handle,
}

impl Supervised {
    /// Starts the command. Call it on a thread that lives as long as the child should.
    ///
    /// # Errors
    /// If it cannot be started.
    #[cfg(unix)]
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        use rustix::process::{Pid, Signal, kill_process};
        use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
        use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};

        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            let die_with_parent = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
            std::os::unix::process::CommandExt::pre_exec(command, die_with_parent);
        }
        let passed =
            [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter().filter(|&signal| !is_ignored(signal));
        let mut signals = SignalsInfo::<WithOrigin>::new(passed)?;
        let child = command.spawn()?;
        let handle = signals.handle();
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || {
            let sent_to_us = signals.forever().filter(|origin| !came_to_the_child_too(origin));
            sent_to_us
                .filter_map(|origin| Signal::from_named_raw(origin.signal))
                .for_each(|signal| _ = kill_process(pid, signal));
        });
        Ok(Self { child, signals: handle })
    }

    /// Starts the command. A console sends its signals to the child by itself.
    ///
    /// # Errors
    /// If it cannot be started.
    #[cfg(not(unix))]
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Ctrl-C and Ctrl-Break would end this process at once, and leave the child without its proxy.
        #[cfg(windows)]
        drop(ctrlc::set_handler(|| {}));
        command.spawn().map(|child| Self { child })
    }

    /// Waits for its end.
    ///
    /// # Errors
    /// If the system cannot tell how it ended.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait();
        #[cfg(unix)]
        self.signals.close();
        status
    }
}

/// A terminal sends its Ctrl-C to all the processes in its foreground.
#[cfg(unix)]
fn came_to_the_child_too(origin: &signal_hook::low_level::siginfo::Origin) -> bool {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};

    if cfg!(target_os = "macos") {
        // macOS may name a sender even for a terminal's signal. Only our parent is surely no terminal.
        let parent = rustix::process::Pid::as_raw(rustix::process::getppid());
        if origin.process.is_some_and(|sender| sender.pid == parent) {
            return false;
        }
        let foreground = std::fs::File::open("/dev/tty").ok().and_then(|tty| rustix::termios::tcgetpgrp(tty).ok());
        return matches!(origin.signal, SIGINT | SIGQUIT) && foreground == Some(rustix::process::getpgrp());
    }
    origin.process.is_none() && origin.signal != SIGHUP
}

/// Whether this process was started with the signal ignored, as by `nohup`. A child then inherits that.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether a line on stderr could land in the middle of what a child draws. A program that draws a screen has the
/// terminal pass on each key at once; where that cannot be told, any terminal is taken to be drawn on.
pub fn may_own_the_screen() -> bool {
    #[cfg(unix)]
    {
        use rustix::termios::{LocalModes, tcgetattr};
        tcgetattr(io::stderr()).is_ok_and(|terminal| !terminal.local_modes.contains(LocalModes::ICANON))
    }
    #[cfg(not(unix))]
    io::IsTerminal::is_terminal(&io::stderr())
}

/// The code to exit with. Where a signal ended the child, the same signal ends this process here.
pub fn pass_on(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        drop(signal_hook::low_level::emulate_default_handler(signal));
        return 128u8.wrapping_add(signal as u8);
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
