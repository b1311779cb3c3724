/* A verifier for multiple-choice questions.
 *
 * The gold is a letter or, if the row has a `choices` list, the text of one of them. The completion's choice
 * is the letter in its last \boxed{} or after its last "answer", or else a letter that it starts with. */
#include <stdio.h>
#include <stdlib.h>

#include "progrs_plugin.h"

#define NO_CHOICE 0
#define SEVERAL '?'

typedef struct {
    char last; /* the last letter that names a choice */
} settings;

/* <ctype.h> depends on the locale. */
static char upper(char c) { return c >= 'a' && c <= 'z' ? (char)(c - 'a' + 'A') : c; }
static int is_word(char c) { return (upper(c) >= 'A' && upper(c) <= 'Z') || (c >= '0' && c <= '9'); }
static int is_among(char c, const char *set) { return c && strchr(set, c); }

static char at(progrs_str text, size_t index) { return index < text.len ? text.ptr[index] : 0; }

static progrs_str drop(progrs_str text, size_t count) { return (progrs_str){text.ptr + count, text.len - count}; }

static progrs_str skip(progrs_str text, const char *set) {
    while (is_among(at(text, 0), set)) text = drop(text, 1);
    return text;
}

/* Moves past `prefix`, in any letter case, if the text starts with it. */
static int take(progrs_str *text, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++) {
        if (upper(at(*text, length)) != upper(prefix[length])) return 0;
    }
    *text = drop(*text, length);
    return 1;
}

static progrs_str skip_dressing(progrs_str text) {
    do text = skip(text, " \t\r\n:*$([{\"'>");
    while (take(&text, "is ") || take(&text, "is:") || take(&text, "option") || take(&text, "choice") ||
           take(&text, "\\textbf") || take(&text, "\\text") || take(&text, "\\mathrm"));
    return text;
}

/* The letter that `text` starts with, as a word of its own. Moves past it. */
static char take_letter(const settings *self, progrs_str *text) {
    *text = skip_dressing(*text);
    char written = at(*text, 0), letter = upper(written), next = at(*text, 1);
    if (letter < 'A' || letter > self->last || is_word(next) || (is_among(next, "'-.") && is_word(at(*text, 2)))) {
        return NO_CHOICE;
    }
    progrs_str rest = *text = drop(*text, 1);
    /* "a" and "I" are also words: "the answer is a prime". */
    int may_be_word = (letter == 'A' || letter == 'I') && next == ' ' && is_word(at(rest, 1));
    int goes_on = take(&rest, " because") || take(&rest, " since") || take(&rest, " or ") || take(&rest, " and ");
    return !may_be_word || goes_on ? letter : NO_CHOICE;
}

/* The choice that `text` starts with. "B or C" is no choice, or hedging would pay. */
static char read_choice(const settings *self, progrs_str text) {
    char letter = take_letter(self, &text);
    text = skip(text, " )]}*$");
    int joined = take(&text, ",") || take(&text, "/");
    text = skip(text, " ");
    joined |= take(&text, "or ") || take(&text, "and ");
    char other = letter && joined ? take_letter(self, &text) : NO_CHOICE;
    return other && other != letter ? SEVERAL : letter;
}

static char find_choice(const settings *self, progrs_str completion) {
    for (size_t start = completion.len; start-- > 0;) {
        progrs_str rest = drop(completion, start);
        if (take(&rest, "</think>")) {
            completion = rest;
            break;
        }
        char choice = take(&rest, "\\boxed") || take(&rest, "answer") ? read_choice(self, rest) : NO_CHOICE;
        if (choice) return choice;
    }
    return read_choice(self, completion);
}

static char find_gold(const settings *self, const progrs_host *host, const progrs_rollout *rollout) {
    progrs_str rest = skip(rollout->answer, " (");
    char letter = upper(at(rest, 0));
    if (letter >= 'A' && letter <= self->last && skip(drop(rest, 1), " ).").len == 0) return letter;

    char key[32], choice[4096];
    for (letter = 'A'; letter <= self->last; letter++) {
        snprintf(key, sizeof key, "/choices/%d", letter - 'A');
        ptrdiff_t length = host->json_text(rollout->columns, key, choice, sizeof choice);
        if (length < 0) break;
        int fits = (size_t)length == rollout->answer.len && (size_t)length < sizeof choice;
        if (fits && memcmp(choice, rollout->answer.ptr, (size_t)length) == 0) return letter;
    }
    return NO_CHOICE;
}

static uint32_t verify(void *state, const progrs_host *host, const progrs_rollout *const *rollouts,
                       size_t count, uint32_t *verdicts) {
    const progrs_str nothing = {NULL, 0};
    for (size_t i = 0; i < count; i++) {
        char gold = find_gold(state, host, rollouts[i]), choice = find_choice(state, rollouts[i]->completion);
        if (!gold) {
            verdicts[i] = PROGRS_BAD_GOLD;
            host->explain(host, i, nothing, progrs_text("the gold is neither a letter nor one of `choices`"));
        } else if (!choice || choice == SEVERAL) {
            verdicts[i] = PROGRS_NO_ANSWER;
            host->explain(host, i, nothing, progrs_text(choice ? "it names several choices" : "it names no choice"));
        } else {
            verdicts[i] = choice == gold ? PROGRS_CORRECT : PROGRS_WRONG;
            host->explain(host, i, (progrs_str){&choice, 1}, nothing);
        }
    }
    return PROGRS_OK;
}

static uint32_t create(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state) {
    (void)component, (void)seed;
    settings *self = *state = malloc(sizeof *self);
    if (!self) return PROGRS_FAILED;
    self->last = (char)('A' + (int)host->json_number(params, "options") - 1);
    return PROGRS_OK;
}

static const progrs_component multiple_choice = {
    .size = sizeof(progrs_component),
    .kind = PROGRS_VERIFIER,
    .flags = PROGRS_THREAD_SAFE,
    .name = "multiple-choice",
    .summary = "The letter that the completion chooses is the gold",
    .schema = "{\"properties\": {\"options\": {\"type\": \"integer\", \"default\": 10, \"minimum\": 2,"
              " \"maximum\": 26, \"description\": \"How many letters, from A, name a choice.\"}}}",
    .create = create,
    .destroy = free,
    .verify = verify,
};

PROGRS_EXPORT(&multiple_choice)
