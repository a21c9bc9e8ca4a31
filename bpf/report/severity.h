/*
 * The severity of the finding that on_report() is handling. It is kept in a map, so that the
 * verifier does not go through the later loops once for each possible value.
 */
#pragma once
#include "reserve.h"

struct finding {
    u32 sign;
    u32 admission; /* an enum admission */
};

/* The severity to which a finding can raise its incident. */
enum severity {
    SEVERITY_LOW,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
};

BPF_PERCPU_ARRAY(finding_state, struct finding, 1);

INLINE struct finding *current_finding(void)
{
    u32 zero = 0;
    return finding_state.lookup(&zero);
}

INLINE enum severity severity_of(struct finding *finding)
{
    if (!finding || finding->admission == ADMISSION_REPEAT || finding->sign <= SIGN_BURST)
        return SEVERITY_LOW;
    return finding->sign < SIGN_SENSITIVE_CALL ? SEVERITY_MEDIUM : SEVERITY_HIGH;
}
