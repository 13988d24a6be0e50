/** The base of the errors that tokwise throws. */
export class TokwiseError extends Error {
  override name = "TokwiseError";
}

/** An argument cannot be used. The message names it, and the place in it. */
export class InputError extends TokwiseError {
  override name = "InputError";
}

/** A tokenizer failed or is not loaded, so the count is unavailable. */
export class TokenizerError extends TokwiseError {
  override name = "TokenizerError";
}

/** A stored state or report is damaged, or is from a newer release. */
export class StateError extends TokwiseError {
  override name = "StateError";
}

/** What must stay of a request or a text has more tokens than were allowed. */
export class DoesNotFitError extends TokwiseError {
  override name = "DoesNotFitError";
}

/** A budget of dollars is spent. */
export class BudgetError extends TokwiseError {
  override name = "BudgetError";
}
