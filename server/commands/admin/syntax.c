#include "server/commands/admin/syntax.h"

#include <assert.h>
#include <ctype.h>

enum { MOST_NODES = 128, MOST_SIBLINGS = 32 };
enum node_kind { NODE_VALUE, NODE_LITERAL, NODE_BLOCK, NODE_CHOICE };

struct node {
    enum node_kind kind;
    struct slice name, token; /* The token is a literal that comes first, if any. */
    bool optional, multiple;
    struct node *first_child, *next;
};

struct siblings {
    struct node *at[MOST_SIBLINGS];
    size_t count;
};

struct parser {
    const char *start, *at;
    struct node nodes[MOST_NODES];
    size_t node_count;
};

static struct node *add_node(struct parser *parser, struct node node) {
    assert(parser->node_count < MOST_NODES);
    parser->nodes[parser->node_count] = node;
    return &parser->nodes[parser->node_count++];
}

static void add_sibling(struct siblings *siblings, struct node *node) {
    assert(siblings->count < MOST_SIBLINGS);
    siblings->at[siblings->count++] = node;
}

/* One node for several. */
static struct node *join(struct parser *parser, enum node_kind kind, struct node *const *nodes,
                         size_t count) {
    assert(count > 0);
    if (count == 1) return nodes[0];
    for (size_t i = 1; i < count; i++) nodes[i - 1]->next = nodes[i];
    return add_node(parser, (struct node){kind, nodes[0]->name, .first_child = nodes[0]});
}

/* "COUNT count" is one argument. */
static void attach_tokens(struct siblings *siblings) {
    size_t kept = 0;
    for (size_t i = 0; i < siblings->count; i++) {
        struct node *node = siblings->at[i], *before = kept ? siblings->at[kept - 1] : NULL;
        if (before && before->kind == NODE_LITERAL && !before->optional && !node->optional &&
            node->token.len == 0) {
            node->token = before->token;
            kept--;
        }
        siblings->at[kept++] = node;
    }
    siblings->count = kept;
}

/* At "[a b ...]" straight after "a b": skips it and returns how many words repeat. Otherwise 0. */
static size_t take_repeat(struct parser *parser) {
    const char *body = parser->at + 1, *end = strstr(body, " ...]");
    if (*parser->at != '[' || !end) return 0;
    size_t length = (size_t)(end - body), words = 1;
    if (strcspn(body, "[]<>|") < length || (size_t)(parser->at - parser->start) <= length ||
        memcmp(parser->at - 1 - length, body, length) != 0)
        return 0;
    for (size_t i = 0; i < length; i++) words += body[i] == ' ';
    parser->at = end + strlen(" ...]");
    return words;
}

static struct node *parse_group(struct parser *parser);

static struct node *parse_item(struct parser *parser) {
    if (*parser->at == '[' || *parser->at == '<') return parse_group(parser);
    struct slice word = {parser->at, strcspn(parser->at, " |]>")};
    parser->at += word.len;
    if (islower((unsigned char)word.data[0]))
        return add_node(parser, (struct node){NODE_VALUE, .name = word});
    return add_node(parser, (struct node){NODE_LITERAL, .name = word, .token = word});
}

/* Up to a bar, a closing bracket, a closing "..." or the end. */
static void parse_sequence(struct parser *parser, struct siblings *out) {
    out->count = 0;
    while (!strchr("|]>.", *(parser->at += strspn(parser->at, " ")))) {
        size_t repeated = take_repeat(parser);
        if (repeated == 0) {
            add_sibling(out, parse_item(parser));
            continue;
        }
        assert(repeated <= out->count);
        out->count -= repeated;
        struct node *node = join(parser, NODE_BLOCK, out->at + out->count, repeated);
        node->multiple = true;
        add_sibling(out, node);
    }
    attach_tokens(out);
}

static struct node *parse_group(struct parser *parser) {
    bool optional = *parser->at == '[';
    struct siblings choices = {0}, sequence;
    do {
        parser->at++;
        parse_sequence(parser, &sequence);
        add_sibling(&choices, join(parser, NODE_BLOCK, sequence.at, sequence.count));
    } while (*parser->at == '|');
    struct node *node = join(parser, NODE_CHOICE, choices.at, choices.count);
    node->optional |= optional;
    node->multiple |= *parser->at == '.';
    parser->at += strspn(parser->at, ". ");
    parser->at += *parser->at != '\0';
    return node;
}

static void reply_nodes(struct reply *reply, const struct node *first);

static void reply_node(struct reply *reply, const struct node *node) {
    static const char *const types[] = {"string", "pure-token", "block", "oneof"};
    size_t flags = (size_t)node->optional + node->multiple;
    bool is_key = node->kind == NODE_VALUE && slice_is(node->name, "key");
    reply_map(reply, 2 + (node->token.len > 0) + (flags > 0) + (node->first_child != NULL));
    reply_string(reply, "name");
    reply_bulk(reply, node->name);
    reply_string(reply, "type");
    reply_string(reply, is_key ? "key" : types[node->kind]);
    if (node->token.len > 0) {
        reply_string(reply, "token");
        reply_bulk(reply, node->token);
    }
    if (flags > 0) {
        reply_string(reply, "flags");
        reply_set(reply, flags);
        if (node->optional) reply_status(reply, "optional");
        if (node->multiple) reply_status(reply, "multiple");
    }
    if (node->first_child) {
        reply_string(reply, "arguments");
        reply_nodes(reply, node->first_child);
    }
}

static void reply_nodes(struct reply *reply, const struct node *first) {
    size_t count = 0;
    for (const struct node *node = first; node; node = node->next) count++;
    reply_array(reply, count);
    for (const struct node *node = first; node; node = node->next) reply_node(reply, node);
}

void syntax_reply(struct reply *reply, const char *syntax) {
    struct parser parser = {.start = syntax, .at = syntax};
    struct siblings arguments = {0};
    parse_sequence(&parser, &arguments);
    reply_array(reply, arguments.count);
    for (size_t i = 0; i < arguments.count; i++) reply_node(reply, arguments.at[i]);
}
