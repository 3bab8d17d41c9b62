#include "server/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/config/text.h"

struct tls {
    SSL_CTX *server, *client; /* NULL when not wanted. */
    uint64_t revision;
};

struct tls_stream {
    SSL *ssl;
    bool wants_write;
    int failure; /* An errno. OpenSSL must not be called again after one. */
};

/* A certificate and its key. */
struct identity {
    const char *prefix; /* Of the settings' names. */
    const char *cert_file, *key_file;
    char *passphrase;
};

static const char *take_reason(void) {
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : "unknown error";
}

static bool fail_setting(struct error *error, const char *prefix, const char *name,
                         const char *value) {
    return error_set(error, "%s-%s '%s': %s", prefix, name, value, take_reason());
}

static bool load_identity(SSL_CTX *context, struct identity identity, struct error *error) {
    const char *prefix = identity.prefix;
    if (!*identity.cert_file || !*identity.key_file)
        return error_set(error, "TLS needs %s-cert-file and %s-key-file", prefix, prefix);
    if (SSL_CTX_use_certificate_chain_file(context, identity.cert_file) != 1)
        return fail_setting(error, prefix, "cert-file", identity.cert_file);
    /* Even an empty passphrase keeps OpenSSL from asking on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, identity.passphrase);
    bool loaded = SSL_CTX_use_PrivateKey_file(context, identity.key_file, SSL_FILETYPE_PEM) == 1 &&
                  SSL_CTX_check_private_key(context) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    return loaded || fail_setting(error, prefix, "key-file", identity.key_file);
}

static bool load_authorities(SSL_CTX *context, const struct settings *settings,
                             struct error *error) {
    const char *file = settings->tls_ca_cert_file, *folder = settings->tls_ca_cert_dir;
    if (!*file && !*folder)
        return error_set(error, "tls-auth-clients and tls-replication need tls-ca-cert-file or "
                                "tls-ca-cert-dir");
    if (*file && SSL_CTX_load_verify_file(context, file) != 1)
        return fail_setting(error, "tls", "ca-cert-file", file);
    return !*folder || SSL_CTX_load_verify_dir(context, folder) == 1 ||
           fail_setting(error, "tls", "ca-cert-dir", folder);
}

static bool choose_protocols(SSL_CTX *context, const char *protocols, struct error *error) {
    struct words words;
    bool known = text_split(slice_of(protocols), &words, error), older = false, newer = false;
    for (size_t i = 0; known && i < words.count; i++) {
        if (slice_is(words.at[i], "tlsv1.2"))
            older = true;
        else if (slice_is(words.at[i], "tlsv1.3"))
            newer = true;
        else
            known = error_set(error, "tls-protocols takes TLSv1.2 and TLSv1.3");
    }
    memory_free(words.at);
    SSL_CTX_set_min_proto_version(context, newer && !older ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_CTX_set_max_proto_version(context, older && !newer ? TLS1_2_VERSION : TLS1_3_VERSION);
    return known;
}

static bool choose_ciphers(SSL_CTX *context, const struct settings *settings, struct error *error) {
    if (settings->tls_prefer_server_ciphers)
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    if (*settings->tls_ciphers && SSL_CTX_set_cipher_list(context, settings->tls_ciphers) != 1)
        return fail_setting(error, "tls", "ciphers", settings->tls_ciphers);
    return !*settings->tls_ciphersuites ||
           SSL_CTX_set_ciphersuites(context, settings->tls_ciphersuites) == 1 ||
           fail_setting(error, "tls", "ciphersuites", settings->tls_ciphersuites);
}

/* The caller frees *out, even on failure. */
static bool open_context(SSL_CTX **out, const struct settings *settings, int verification,
                         struct error *error) {
    SSL_CTX *context = *out = SSL_CTX_new(TLS_method());
    if (!context) return error_set(error, "cannot start TLS: %s", take_reason());
    /* RESP frames itself, so a missing close_notify cannot cut a request short unseen. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_verify(context, verification, NULL);
    /* Without one, resuming a session fails when clients are verified. */
    SSL_CTX_set_session_id_context(context, (const unsigned char *)"bloomery", 8);
    return choose_protocols(context, settings->tls_protocols, error) &&
           choose_ciphers(context, settings, error) &&
           (verification == SSL_VERIFY_NONE || load_authorities(context, settings, error));
}

static struct identity server_identity(const struct settings *settings) {
    return (struct identity){"tls", settings->tls_cert_file, settings->tls_key_file,
                             settings->tls_key_file_pass};
}

static bool open_server(SSL_CTX **out, const struct settings *settings, struct error *error) {
    static const int verifications[] = {
        [TLS_CLIENTS_NO] = SSL_VERIFY_NONE,
        [TLS_CLIENTS_YES] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
        [TLS_CLIENTS_OPTIONAL] = SSL_VERIFY_PEER,
    };
    return open_context(out, settings, verifications[settings->tls_auth_clients], error) &&
           load_identity(*out, server_identity(settings), error);
}

static bool open_client(SSL_CTX **out, const struct settings *settings, struct error *error) {
    struct identity identity = {"tls-client", settings->tls_client_cert_file,
                                settings->tls_client_key_file, settings->tls_client_key_file_pass};
    if (!*identity.cert_file && !*identity.key_file) identity = server_identity(settings);
    bool anonymous = !*identity.cert_file && !*identity.key_file;
    return open_context(out, settings, SSL_VERIFY_PEER, error) &&
           (anonymous || load_identity(*out, identity, error));
}

static bool load(struct tls *tls, const struct settings *settings, struct error *error) {
    struct tls fresh = {.revision = settings->tls_revision};
    bool loaded = (settings->tls_port == 0 || open_server(&fresh.server, settings, error)) &&
                  (!settings->tls_replication || open_client(&fresh.client, settings, error));
    const struct tls *unwanted = loaded ? tls : &fresh;
    SSL_CTX_free(unwanted->server);
    SSL_CTX_free(unwanted->client);
    if (loaded) *tls = fresh;
    tls->revision = settings->tls_revision;
    return loaded;
}

struct tls *tls_create(const struct settings *settings, struct error *error) {
    struct tls *tls = memory_allocate(sizeof *tls);
    if (tls ? load(tls, settings, error) : error_set(error, "out of memory")) return tls;
    memory_free(tls);
    return NULL;
}

void tls_destroy(struct tls *tls) {
    if (!tls) return;
    SSL_CTX_free(tls->server);
    SSL_CTX_free(tls->client);
    memory_free(tls);
}

bool tls_reconfigure(struct tls *tls, const struct settings *settings, struct error *error) {
    return tls->revision == settings->tls_revision || load(tls, settings, error);
}

static struct tls_stream *open_stream(SSL_CTX *context, int fd, void (*take_side)(SSL *)) {
    struct tls_stream *stream = context ? memory_allocate(sizeof *stream) : NULL;
    if (!stream) return NULL;
    stream->ssl = SSL_new(context);
    if (stream->ssl && SSL_set_fd(stream->ssl, fd) == 1) {
        take_side(stream->ssl);
        return stream;
    }
    SSL_free(stream->ssl);
    memory_free(stream);
    return NULL;
}

struct tls_stream *tls_accept(struct tls *tls, int fd) {
    return open_stream(tls->server, fd, SSL_set_accept_state);
}

struct tls_stream *tls_connect(struct tls *tls, int fd) {
    return open_stream(tls->client, fd, SSL_set_connect_state);
}

void tls_close(struct tls_stream *stream) {
    if (!stream) return;
    if (!stream->failure && SSL_is_init_finished(stream->ssl)) SSL_shutdown(stream->ssl);
    SSL_free(stream->ssl);
    memory_free(stream);
}

/* What recv would have returned for the call that has just failed. */
static ssize_t explain(struct tls_stream *stream) {
    int cause = errno, kind = SSL_get_error(stream->ssl, 0);
    if (kind == SSL_ERROR_ZERO_RETURN) return 0;
    stream->wants_write = kind == SSL_ERROR_WANT_WRITE;
    if (kind == SSL_ERROR_SSL) {
        log_write(SSL_is_server(stream->ssl) ? LOG_VERBOSE : LOG_WARNING, "TLS failed: %s",
                  take_reason());
        stream->failure = EPROTO;
    } else if (kind != SSL_ERROR_WANT_READ && kind != SSL_ERROR_WANT_WRITE) {
        stream->failure = cause && cause != EAGAIN && cause != EINTR ? cause : ECONNRESET;
    }
    errno = stream->failure ? stream->failure : EAGAIN;
    return -1;
}

/* False, with errno, once the stream has failed. */
static bool begin_call(const struct tls_stream *stream) {
    ERR_clear_error();
    errno = stream->failure;
    return !stream->failure;
}

ssize_t tls_read(struct tls_stream *stream, void *out, size_t size) {
    if (!begin_call(stream)) return -1;
    size_t got;
    return SSL_read_ex(stream->ssl, out, size, &got) ? (ssize_t)got : explain(stream);
}

ssize_t tls_write(struct tls_stream *stream, const void *bytes, size_t size) {
    if (!begin_call(stream)) return -1;
    size_t sent = 0, record;
    while (sent < size &&
           SSL_write_ex(stream->ssl, (const char *)bytes + sent, size - sent, &record))
        sent += record;
    if (sent < size && explain(stream) == 0) errno = EPIPE;
    return sent > 0 || size == 0 ? (ssize_t)sent : -1;
}

bool tls_wants_write(const struct tls_stream *stream) {
    return stream->wants_write;
}

bool tls_has_buffered(const struct tls_stream *stream) {
    return SSL_pending(stream->ssl) > 0;
}
