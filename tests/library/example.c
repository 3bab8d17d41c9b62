/* Builds a filter from the lines of standard input, or looks words up in one.
 *
 *     example build FILE < items.txt
 *     example query FILE WORD...
 */
#include <bloomery.h>
#include <string.h>

static enum bloomery_status build(FILE *file) {
    struct bloomery_options options = {.capacity = 1000000, .error_rate = 0.001};
    struct bloomery_filter *filter;
    enum bloomery_status status = bloomery_create(&options, &filter);
    char line[4096];
    while (status == BLOOMERY_OK && fgets(line, sizeof line, stdin))
        status = bloomery_add(filter, line, strcspn(line, "\r\n"));
    if (status == BLOOMERY_OK) status = bloomery_write(filter, file);
    bloomery_destroy(filter);
    return status;
}

static enum bloomery_status query(FILE *file, char **words) {
    struct bloomery_filter *filter;
    enum bloomery_status status = bloomery_read(file, &filter);
    for (; status == BLOOMERY_OK && *words; words++)
        puts(bloomery_contains(filter, *words, strlen(*words)) ? "present" : "absent");
    bloomery_destroy(filter);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    bool building = strcmp(argv[1], "build") == 0;
    FILE *file = fopen(argv[2], building ? "wb" : "rb");
    if (!file) {
        perror(argv[2]);
        return 1;
    }
    enum bloomery_status status = building ? build(file) : query(file, argv + 3);
    if (fclose(file) != 0) status = BLOOMERY_IO_ERROR;
    if (status != BLOOMERY_OK) fprintf(stderr, "%s: %s\n", argv[2], bloomery_status_text(status));
    return status != BLOOMERY_OK;
}
