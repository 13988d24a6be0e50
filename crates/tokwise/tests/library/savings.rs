use proptest::prelude::*;
use tokwise::savings::{Balance, Baseline, Run, ToolCall};

#[test]
fn debt_is_paid_off_before_anything_is_credited() {
    let mut balance = Balance::default();
    assert_eq!([-1_700, 900, 900, -50].map(|net| balance.book(net)), [0, 0, 100, 0]);
    assert_eq!((balance.credited, balance.debt), (100, 50));
}

#[test]
fn the_cap_goes_by_content_and_the_definitions_are_paid_once() {
    let (mut run, call) = (Run::new(1_000), ToolCall::new(50_000, 10, 5));
    let savings =
        [Baseline::Reference, Baseline::Reference, Baseline::FullFile].map(|baseline| run.saving(call, baseline));
    assert_eq!(savings.map(|saving| (saving.before, saving.after)), [(40, 1_023), (40, 23), (50_000, 23)]);
    assert_eq!(run.saving(ToolCall::new(0, 0, 0), Baseline::Reference).net(), -8);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn credit_less_debt_is_the_signed_sum(calls in prop::collection::vec([prop_oneof![0..999u64, any::<u64>()].boxed(), any::<u64>().prop_map(|n| n >> (n % 64)).boxed()], 0..50)) {
        let (mut run, mut balance, mut sum) = (Run::new(u64::MAX), Balance::default(), 0i128);
        for [files, content] in calls {
            let net = run.saving(ToolCall::new(files, content, 3), Baseline::Reference).net();
            balance.book(net);
            sum += net;
        }
        prop_assert_eq!(balance.credited as i128 - balance.debt as i128, sum);
    }
}
