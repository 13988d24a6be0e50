//! The native half of the Python package. `python/tokwise` turns what users hold into bytes, and these plain
//! values into typed objects. Nothing here holds the GIL while it counts.

mod books;
mod convert;
mod dump;
mod engine;
mod live;
mod reports;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use tokwise::savings::{Balance, Baseline, Run, ToolCall};

    #[pymodule_export]
    use crate::books::ledger_sums;
    #[pymodule_export]
    use crate::convert::{BudgetError, DoesNotFitError, InputError, StateError, TokenizerError, TokwiseError};
    #[pymodule_export]
    use crate::dump::{Dumped, dump_plain};
    #[pymodule_export]
    use crate::engine::{Engine, Measurement};
    #[pymodule_export]
    use crate::live::{Exchange, Meter, Setup, refusal};
    #[pymodule_export]
    use crate::reports::{report_on_sending, report_with_response, report_with_usage};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const LABEL_HEADER: &str = tokwise::traffic::LABEL_HEADER;

    #[pymodule_export]
    const PLACEHOLDER: &str = tokwise::prune::PLACEHOLDER;

    #[pyfunction]
    fn is_host(name: &str) -> bool {
        tokwise::Host::named(name).is_some()
    }

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tokwise_cli::run(arguments))
    }

    #[pyfunction]
    fn saving(files: u64, content: u64, request: u64, definitions: u64, full_file: bool) -> (u64, u64) {
        let baseline = if full_file { Baseline::FullFile } else { Baseline::Reference };
        let saving = Run::new(definitions).saving(ToolCall::new(files, content, request), baseline);
        (saving.before, saving.after)
    }

    #[pyfunction]
    fn book(credited: u128, debt: u128, net: i128) -> (u128, u128) {
        let mut balance = Balance::default();
        (balance.credited, balance.debt) = (credited, debt);
        balance.book(net);
        (balance.credited, balance.debt)
    }
}
