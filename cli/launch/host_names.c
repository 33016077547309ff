/* Reads the hosts from a file in Open MPI's or MPICH's form, or from a scheduler's variables. */
#include "launch/hosts.h"

#include "ingest/ingest.h"
#include "io/io.h"

#define DIGITS "0123456789"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-@:%"
#define NAME_BYTES 256
#define LINE_BYTES 1024

typedef struct reader {
    host_list *hosts;
    cv_names known;
    size_t listed; /* with repeats */
    bool is_listing;
    char place[512];
} reader;

/* A host that is named again gains slots, as in mpirun, unless a script has listed it. */
static covey_status add_host(reader *self, const char *name, int64_t slots, const char *extras)
{
    host_list *hosts = self->hosts;
    uint32_t number;
    if (!name[0] || name[0] == '-' || name[strspn(name, NAME_LETTERS)] ||
        strlen(name) >= NAME_BYTES)
        return cv_fail(COVEY_ERR_INPUT, "%s: \"%.80s\" is not a host's name", self->place, name);
    if (++self->listed > MAX_HOSTS)
        return cv_fail(COVEY_ERR_INPUT, "%s: there may be at most %d hosts", self->place,
                       MAX_HOSTS);
    CV_TRY(cv_names_add(&self->known, name, &number));
    if (number == hosts->count)
        return hosts_add(hosts, name, slots, extras);
    int64_t *known = &hosts->data[number].slots;
    *known = self->is_listing ? CV_MAX(*known, slots) : CV_MAX(*known, 1) + CV_MAX(slots, 1);
    return COVEY_OK;
}

static covey_status read_slots(const reader *self, const char *text, int64_t *slots)
{
    if (cv_parse_integer(text, slots) && *slots >= 1 && *slots <= MAX_WORKERS)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT, "%s: the slots are \"%.40s\", and must be from 1 to %d",
                   self->place, text, MAX_WORKERS);
}

static bool has_key(const char *word, const char *key)
{
    return strncmp(word, key, strlen(key)) == 0 && word[strlen(key)] == '=';
}

/* Drops a comment, and the blanks around an equals sign. */
static void tidy(const char *line, size_t length, char *text)
{
    size_t used = 0;
    for (size_t i = 0; i < length && line[i] != '#'; i++) {
        bool is_blank = line[i] == ' ' || line[i] == '\t';
        if (line[i] == '=' && used && text[used - 1] == ' ')
            used--;
        if (!is_blank || (used && text[used - 1] != ' ' && text[used - 1] != '='))
            text[used++] = (char)(is_blank ? ' ' : line[i]);
    }
    text[used] = '\0';
}

static covey_status read_line(reader *self, const char *line, size_t length)
{
    char text[LINE_BYTES];
    char extras[LINE_BYTES] = "";
    char *rest;
    int64_t slots = 0;
    int64_t most = 0;
    if (length >= sizeof text)
        return cv_fail(COVEY_ERR_INPUT, "%s: a line may have at most %d bytes", self->place,
                       LINE_BYTES - 1);
    tidy(line, length, text);
    char *name = strtok_r(text, " ", &rest);
    if (!name)
        return COVEY_OK;
    char *colon = strchr(name, ':');
    if (colon && colon == strrchr(name, ':')) {
        *colon = '\0';
        CV_TRY(read_slots(self, colon + 1, &slots));
    }
    for (const char *word; (word = strtok_r(NULL, " ", &rest));) {
        const char *value = strchr(word, '=');
        if (!value)
            return cv_fail(COVEY_ERR_INPUT, "%s: \"%.40s\" follows the host; write NAME slots=N",
                           self->place, word);
        if (has_key(word, "slots") || has_key(word, "count") || has_key(word, "cpus"))
            CV_TRY(read_slots(self, value + 1, &slots));
        else if (has_key(word, "max_slots") || has_key(word, "max-slots"))
            CV_TRY(read_slots(self, value + 1, &most));
        else
            snprintf(extras + strlen(extras), sizeof extras - strlen(extras), " %s", word);
    }
    return add_host(self, name, slots ? slots : most, extras);
}

static covey_status read_lines(reader self, const char *path, const char *shown)
{
    cv_source source = {0};
    cv_lines lines = {0};
    const char *line = "";
    size_t length;
    covey_status status = cv_source_open(path, &source);
    CV_THEN(status, cv_lines_open(&source, NULL, &lines));
    while (CV_THEN(status, cv_lines_next(&lines, &line, &length)) == COVEY_OK && line) {
        snprintf(self.place, sizeof self.place, "%.480s:%" PRId64, shown, lines.number);
        status = read_line(&self, line, length);
    }
    cv_lines_close(&lines);
    cv_source_close(&source);
    cv_names_free(&self.known);
    return status;
}

covey_status hosts_read_file(const char *path, host_list *hosts)
{
    CV_TRY(read_lines((reader){.hosts = hosts}, path, path));
    return hosts->count ? COVEY_OK : cv_fail(COVEY_ERR_INPUT, "%s: the file names no host", path);
}

covey_status hosts_read_listing(const char *path, const char *script, host_list *hosts)
{
    char shown[CV_PATH_MAX];
    CV_TRY(cv_path(shown, "the output of %.400s", script));
    return read_lines((reader){.hosts = hosts, .is_listing = true}, path, shown);
}

static covey_status read_words(const char *words, host_list *hosts)
{
    reader self = {.hosts = hosts, .place = "-H"};
    covey_status status = COVEY_OK;
    for (const char *at = words; status == COVEY_OK && *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        status = read_line(&self, at, length);
        at += length;
    }
    cv_names_free(&self.known);
    CV_TRY(status);
    return hosts->count ? COVEY_OK : cv_fail(COVEY_ERR_INPUT, "-H names no host");
}

covey_status hosts_find(const char *path, const char *words, host_list *hosts)
{
    if (path)
        return hosts_read_file(path, hosts);
    return words ? read_words(words, hosts) : hosts_read_allocation(hosts);
}

static covey_status not_understood(const reader *self, const char *at)
{
    return cv_fail(COVEY_ERR_INPUT, "%s: cannot read \"%.40s\"; name the hosts with --hostfile",
                   self->place, at);
}

/* Reads up to 9 digits. */
static bool take_number(const char **at, int64_t *value, int *width)
{
    size_t digits = strspn(*at, DIGITS);
    *width = (int)CV_MIN(digits, 10);
    *value = strtoll(*at, NULL, 10);
    *at += digits;
    return digits >= 1 && digits <= 9;
}

/* Adds the names that start with `name` and go on as the pattern from `at` to `end` says, such as
 * "rack[1-2]-node[01-04,07]". Each level adds to the name, which bounds their depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static covey_status expand(reader *self, char *name, size_t used, const char *at, const char *end)
{
    const char *open = memchr(at, '[', (size_t)(end - at));
    size_t plain = (size_t)((open ? open : end) - at);
    if (used + plain + 10 >= NAME_BYTES)
        return not_understood(self, at);
    memcpy(name + used, at, plain);
    used += plain;
    name[used] = '\0';
    if (!open)
        return add_host(self, name, 0, "");
    const char *close = memchr(open, ']', (size_t)(end - open));
    for (at = open; at != close;) {
        int64_t first;
        int width;
        at++;
        bool is_read = close && take_number(&at, &first, &width);
        int64_t last = is_read ? first : 0;
        if (is_read && *at == '-') {
            at++;
            is_read = take_number(&at, &last, &(int){0});
        }
        if (!is_read || last < first || (*at != ',' && at != close))
            return not_understood(self, open);
        for (int64_t number = first; number <= last; number++) {
            int length = snprintf(name + used, NAME_BYTES - used, "%0*" PRId64, width, number);
            CV_TRY(expand(self, name, used + (size_t)length, close + 1, end));
        }
    }
    return COVEY_OK;
}

/* Such as "2(x3),1". */
static covey_status read_tasks(reader *self, const char *tasks)
{
    size_t next = 0;
    snprintf(self->place, sizeof self->place, "SLURM_TASKS_PER_NODE");
    for (const char *at = tasks; *at; at += *at == ',') {
        int64_t slots;
        int64_t times = 1;
        bool is_read = take_number(&at, &slots, &(int){0});
        if (is_read && strncmp(at, "(x", 2) == 0) {
            at += 2;
            is_read = take_number(&at, &times, &(int){0}) && *at++ == ')';
        }
        if (!is_read)
            return not_understood(self, tasks);
        for (; times > 0 && next < self->hosts->count; times--)
            self->hosts->data[next++].slots = CV_MIN(slots, MAX_WORKERS);
    }
    return COVEY_OK;
}

covey_status hosts_read_slurm(const char *nodes, const char *tasks, host_list *hosts)
{
    reader self = {.hosts = hosts, .place = "SLURM_JOB_NODELIST"};
    covey_status status = COVEY_OK;
    for (const char *at = nodes, *end; status == COVEY_OK && *at; at = end + (*end == ',')) {
        char name[NAME_BYTES];
        bool is_inside = false;
        for (end = at; *end && (is_inside || *end != ','); end++)
            is_inside = *end == '[' || (is_inside && *end != ']');
        status = expand(&self, name, 0, at, end);
    }
    cv_names_free(&self.known);
    return status == COVEY_OK && tasks ? read_tasks(&self, tasks) : status;
}

/* Gives an empty word at the end. */
static covey_status take_word(const reader *self, const char **at, char *word)
{
    *at += strspn(*at, " ");
    size_t length = strcspn(*at, " ");
    if (length >= NAME_BYTES)
        return not_understood(self, *at);
    snprintf(word, NAME_BYTES, "%.*s", (int)length, *at);
    *at += length;
    return COVEY_OK;
}

covey_status hosts_read_lsf(const char *list, host_list *hosts)
{
    reader self = {.hosts = hosts, .place = "LSB_MCPU_HOSTS"};
    covey_status status = COVEY_OK;
    for (const char *at = list; status == COVEY_OK && at[strspn(at, " ")];) {
        char name[NAME_BYTES];
        char count[NAME_BYTES];
        int64_t slots;
        status = take_word(&self, &at, name);
        CV_THEN(status, take_word(&self, &at, count));
        CV_THEN(status, read_slots(&self, count, &slots));
        CV_THEN(status, add_host(&self, name, slots, ""));
    }
    cv_names_free(&self.known);
    return status;
}

/* Schedulers and hosts differ in whether a name has its domain. */
bool is_this_host(const char *name)
{
    const char *own = own_host_name();
    const char *slurms = getenv("SLURMD_NODENAME");
    size_t length = strcspn(own, ".");
    return (slurms && strcmp(name, slurms) == 0) ||
           (strcspn(name, ".") == length && strncmp(name, own, length) == 0);
}

/* Such a file has a line for each slot. */
static covey_status read_slot_file(const char *variable, host_list *hosts)
{
    if (hosts_read_file(getenv(variable), hosts) != COVEY_OK)
        return cv_fail(COVEY_ERR_INPUT, "%s: %s; name the hosts with --hostfile", variable,
                       covey_last_error());
    for (size_t i = 0; i < hosts->count; i++)
        hosts->data[i].slots = CV_MAX(hosts->data[i].slots, 1);
    return COVEY_OK;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0];
}

covey_status hosts_read_allocation(host_list *hosts)
{
    if (is_set("SLURM_JOB_NODELIST"))
        CV_TRY(
            hosts_read_slurm(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_TASKS_PER_NODE"), hosts));
    else if (is_set("PBS_NODEFILE"))
        CV_TRY(read_slot_file("PBS_NODEFILE", hosts));
    else if (is_set("LSB_MCPU_HOSTS"))
        CV_TRY(hosts_read_lsf(getenv("LSB_MCPU_HOSTS"), hosts));
    else if (is_set("LSB_DJOB_HOSTFILE"))
        CV_TRY(read_slot_file("LSB_DJOB_HOSTFILE", hosts));
    /* An allocation of this very host has nothing to add. */
    if (hosts->count == 1 && is_this_host(hosts->data[0].name))
        hosts->count = 0;
    return COVEY_OK;
}
