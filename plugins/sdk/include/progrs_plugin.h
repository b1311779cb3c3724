/* The progrs plugin ABI, version 1.1. SPDX-License-Identifier: Apache-2.0
 *
 * A plugin is a shared library that defines progrs_plugin_entry(). It links against nothing of progrs.
 *
 * Memory    No ownership crosses. What the host passes, `host` included, is borrowed for one call. The
 *           host allocates every output, and copies the text that its callbacks are given.
 * Text      A progrs_str is UTF-8 with a length. It is NOT terminated by a NUL, and may contain one.
 * Outputs   Write every one. The host fills them with a mark beforehand, and reports a slot that keeps it.
 * Threads   Calls come from any thread, one at a time unless the component sets PROGRS_THREAD_SAFE.
 *           The callbacks may be used from any thread until the call returns.
 * Versions  The host loads a plugin of the same major version. A minor version only appends fields to the
 *           structs that have a `size`, so check `size` before you use a field that is newer than 1.0.
 * C++       No exception may leave a function of the plugin.
 */
#ifndef PROGRS_PLUGIN_H
#define PROGRS_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROGRS_ABI_MAJOR 1u
#define PROGRS_ABI_MINOR 1u

/* What a call returns. */
#define PROGRS_OK 0u
#define PROGRS_FAILED 1u   /* stops the run; say why with host->fail */
#define PROGRS_PANICKED 2u /* a caught panic or exception: the host retries the batch a rollout at a time */

/* A component's kind. */
#define PROGRS_VERIFIER 1u
#define PROGRS_SCORER 2u
#define PROGRS_COHERENCE 3u
#define PROGRS_CENTERING 4u

/* A component's flags. */
#define PROGRS_THREAD_SAFE 1u

/* Verdicts. Only PROGRS_CORRECT is rewarded. */
#define PROGRS_CORRECT 1u
#define PROGRS_WRONG 2u
#define PROGRS_NO_ANSWER 3u
#define PROGRS_UNDECIDED 4u
#define PROGRS_BAD_GOLD 5u

/* Log levels. */
#define PROGRS_LOG_ERROR 1u
#define PROGRS_LOG_WARN 2u
#define PROGRS_LOG_INFO 3u
#define PROGRS_LOG_DEBUG 4u
#define PROGRS_LOG_TRACE 5u

typedef struct progrs_str {
    const char *ptr;
    size_t len;
} progrs_str;

typedef struct progrs_scores {
    const double *ptr;
    size_t len;
} progrs_scores;

/* One attempt at one problem. */
typedef struct progrs_rollout {
    size_t size;
    progrs_str problem;      /* without the prompt around it */
    progrs_str answer;       /* the gold answer */
    progrs_str completion;   /* what the policy wrote */
    progrs_str columns;      /* the data row's other columns, as a JSON object */
    const progrs_str *steps; /* the completion, cut at the step separator */
    size_t step_count;
    progrs_scores recorded;  /* step scores that came with the data; ptr is NULL if none did */
    uint32_t cut_off;        /* since 1.1: 1 if the length limit ended it, and otherwise 0 */
} progrs_rollout;

/* What the host offers during a call. `index` counts the call's rollouts from 0. */
typedef struct progrs_host progrs_host;
struct progrs_host {
    size_t size;
    void *context;      /* the host's own */
    uint32_t log_level; /* messages of a higher level are dropped */

    /* Says why the call is about to return something other than PROGRS_OK. */
    void (*fail)(const progrs_host *host, progrs_str message);
    /* Fails one rollout of verify or score, in place of its output. Not for a wrong answer. */
    void (*fail_rollout)(const progrs_host *host, size_t index, progrs_str message);
    /* Adds evidence to a verdict. A NULL ptr leaves either out. */
    void (*explain)(const progrs_host *host, size_t index, progrs_str extracted, progrs_str reason);
    /* Room for a rollout's step scores, to be filled before score returns. NULL past 2^20 scores. */
    double *(*step_scores)(const progrs_host *host, size_t index, size_t count);
    /* The two results of resolve: all parameters as a JSON object, or the one at fault. */
    void (*accept_params)(const progrs_host *host, progrs_str params);
    void (*refuse_param)(const progrs_host *host, progrs_str key, progrs_str message);

    /* The rest may be kept, and called after the call has returned. */
    void (*log)(uint32_t level, progrs_str message);
    /* These read `params` or `columns`. `key` is a name, or a JSON Pointer such as "/choices/0".
     * json_number gives 1 for true, 0 for false, and NaN if there is no such number.
     * json_text writes as snprintf does, and returns the full length, or -1 if there is no such value.
     * It gives a string without its quotes, and any other value as JSON. */
    double (*json_number)(progrs_str json, const char *key);
    ptrdiff_t (*json_text)(progrs_str json, const char *key, char *buffer, size_t capacity);
};

/* One verifier, scorer, coherence policy or centering. Leave what you do not use as zero. */
typedef struct progrs_component progrs_component;
struct progrs_component {
    size_t size; /* sizeof(progrs_component) */
    uint32_t kind;
    uint32_t flags;
    const char *name;    /* the `type` that selects it in a config */
    const char *summary; /* one line for `progrs plugin list` */
    const char *schema;  /* the JSON Schema of its parameters; NULL if it has none */
    const void *data;    /* the plugin's own */

    /* Optional. Checks parameters and fills in their defaults, which the host otherwise does from `schema`. */
    uint32_t (*resolve)(const progrs_component *component, const progrs_host *host, progrs_str params);
    /* Optional. Builds the `state` that the functions below are given. */
    uint32_t (*create)(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state);
    /* Optional. Not called if the process is killed. */
    void (*destroy)(void *state);

    /* The function of its kind. `count` may be 0. But for center, a result must not depend on the rest of
     * the batch. */

    /* One verdict per rollout. */
    uint32_t (*verify)(void *state, const progrs_host *host, const progrs_rollout *const *rollouts,
                       size_t count, uint32_t *verdicts);
    /* Scores in [0, 1] for each rollout, usually one per step, through host->step_scores. */
    uint32_t (*score)(void *state, const progrs_host *host, const progrs_rollout *const *rollouts,
                      size_t count);
    /* One process score in [0, 1] per solution. A solution has at least one step score. */
    uint32_t (*aggregate)(void *state, const progrs_host *host, const progrs_scores *solutions, size_t count,
                          double *process);
    /* One finite centred score per rollout of a single group. `correct` holds 1 or 0. */
    uint32_t (*center)(void *state, const progrs_host *host, const double *process, const uint8_t *correct,
                       size_t count, double *centered);
};

/* The library's table. It and all that it points to must stay as they are until the process ends. */
typedef struct progrs_plugin {
    uint32_t major; /* PROGRS_ABI_MAJOR */
    uint32_t minor; /* PROGRS_ABI_MINOR */
    size_t size;    /* sizeof(progrs_plugin) */
    const progrs_component *const *components;
    size_t component_count;
} progrs_plugin;

__attribute__((visibility("default"))) const progrs_plugin *progrs_plugin_entry(void);

/* Defines the entry point: PROGRS_EXPORT(&my_verifier, &my_scorer) */
#define PROGRS_EXPORT(...)                                                                            \
    const progrs_plugin *progrs_plugin_entry(void) {                                                  \
        static const progrs_component *const progrs_list_[] = {__VA_ARGS__};                          \
        static const progrs_plugin progrs_table_ = {PROGRS_ABI_MAJOR, PROGRS_ABI_MINOR,               \
                                                    sizeof(progrs_plugin), progrs_list_,              \
                                                    sizeof progrs_list_ / sizeof progrs_list_[0]};    \
        return &progrs_table_;                                                                        \
    }

/* A C string as a progrs_str. */
static inline progrs_str progrs_text(const char *text) {
    progrs_str result = {text, text ? strlen(text) : 0};
    return result;
}

#ifdef __cplusplus
}
#endif

#endif
