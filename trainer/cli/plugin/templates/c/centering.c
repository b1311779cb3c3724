/* A progrs centering: it sets each process score against the rest of its group. progrs_plugin.h has the rules. */
#include <math.h>
#include <stdlib.h>

#include "progrs_plugin.h"

typedef struct {
    double keep;
} settings;

/* Put your rule here. The group may be all right, all wrong, or a single rollout. */
static uint32_t center(void *state, const progrs_host *host, const double *process, const uint8_t *correct,
                       size_t count, double *centered) {
    const settings *self = state;
    (void)host;
    double best_wrong = 0;
    for (size_t i = 0; i < count; i++) {
        if (!correct[i]) best_wrong = fmax(best_wrong, process[i]);
    }
    for (size_t i = 0; i < count; i++) {
        centered[i] = correct[i] ? self->keep * process[i] : process[i] - best_wrong;
    }
    return PROGRS_OK;
}

/* Reads the keys of [reward.centering], which the host has checked against the schema below. */
static uint32_t create(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state) {
    (void)component, (void)seed;
    settings *made = malloc(sizeof *made);
    if (!made) {
        host->fail(host, progrs_text("out of memory"));
        return PROGRS_FAILED;
    }
    made->keep = host->json_number(params, "keep");
    *state = made;
    return PROGRS_OK;
}

static const progrs_component component = {
    .size = sizeof(progrs_component),
    .kind = PROGRS_CENTERING,
    .name = "@NAME@",
    .summary = "Wrong rollouts lose the best score among them, so that none gains",
    .schema = "{\"properties\": {\"keep\": {\"type\": \"number\", \"default\": 1, \"minimum\": 0, \"maximum\": 1,"
              " \"description\": \"The share of its score that a right rollout keeps.\"}}}",
    .create = create,
    .destroy = free,
    .center = center,
};

PROGRS_EXPORT(&component)
