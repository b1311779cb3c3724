/* A progrs verifier: it decides whether a final answer is right. progrs_plugin.h has the rules. */
#include <math.h>
#include <stdlib.h>

#include "progrs_plugin.h"

typedef struct {
    double tolerance;
} settings;

static int is_digit(char c) { return c >= '0' && c <= '9'; }

/* The last number in a text, or NaN. A progrs_str has no NUL at its end, so strtod needs a copy. */
static double last_number(progrs_str text) {
    size_t end = text.len;
    while (end > 0 && !is_digit(text.ptr[end - 1])) end--;
    size_t start = end;
    while (start > 0 && (is_digit(text.ptr[start - 1]) || text.ptr[start - 1] == '.')) start--;
    if (start > 0 && text.ptr[start - 1] == '-') start--;

    char copy[64] = {0};
    if (start == end || end - start >= sizeof copy) return NAN;
    memcpy(copy, text.ptr + start, end - start);
    return strtod(copy, NULL);
}

/* Put your rule here. host->json_text(rollout->columns, ...) reads the other columns of the problem's row. */
static uint32_t verify(void *state, const progrs_host *host, const progrs_rollout *const *rollouts,
                       size_t count, uint32_t *verdicts) {
    const settings *self = state;
    (void)host;
    for (size_t i = 0; i < count; i++) {
        double gold = last_number(rollouts[i]->answer), answer = last_number(rollouts[i]->completion);
        if (isnan(gold)) verdicts[i] = PROGRS_BAD_GOLD;
        else if (isnan(answer)) verdicts[i] = PROGRS_NO_ANSWER;
        else verdicts[i] = fabs(answer - gold) <= self->tolerance ? PROGRS_CORRECT : PROGRS_WRONG;
    }
    return PROGRS_OK;
}

/* Reads the keys of [reward.verifier], which the host has checked against the schema below. */
static uint32_t create(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state) {
    (void)component, (void)seed;
    settings *made = malloc(sizeof *made);
    if (!made) {
        host->fail(host, progrs_text("out of memory"));
        return PROGRS_FAILED;
    }
    made->tolerance = host->json_number(params, "tolerance");
    *state = made;
    return PROGRS_OK;
}

static const progrs_component component = {
    .size = sizeof(progrs_component),
    .kind = PROGRS_VERIFIER,
    .name = "@NAME@",
    .summary = "The last number in the completion equals the gold",
    .schema = "{\"properties\": {\"tolerance\": {\"type\": \"number\", \"default\": 0, \"minimum\": 0,"
              " \"description\": \"How far the answer may be from the gold.\"}}}",
    .create = create,
    .destroy = free,
    .verify = verify,
};

PROGRS_EXPORT(&component)
