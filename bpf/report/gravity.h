/*
 * How much the finding that on_report() has in hand matters. That is kept in a map, where the
 * verifier does not follow each outcome through the loops that come after.
 */
#pragma once
#include "reserve.h"

struct finding {
    u32 sign;
    u32 passage; /* an enum passage */
};

/* The severity that a finding can newly give its incident. */
enum gravity {
    GRAVITY_LOW,
    GRAVITY_MEDIUM,
    GRAVITY_HIGH,
};

BPF_PERCPU_ARRAY(finding_state, struct finding, 1);

INLINE struct finding *current_finding(void)
{
    u32 zero = 0;
    return finding_state.lookup(&zero);
}

INLINE enum gravity gravity_of(struct finding *finding)
{
    if (!finding || finding->passage == PASSAGE_REPEAT || finding->sign <= SIGN_BURST)
        return GRAVITY_LOW;
    return finding->sign < SIGN_SENSITIVE_CALL ? GRAVITY_MEDIUM : GRAVITY_HIGH;
}
