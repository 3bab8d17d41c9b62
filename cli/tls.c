#include "cli/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "cli/outcome.h"

const char *tls_last_error(void) {
    unsigned long code = ERR_peek_error();
    return ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                            : ERR_reason_error_string(code);
}

static bool unusable(const char *what, const char *value) {
    const char *why = tls_last_error();
    return fail(EXIT_USAGE, "cannot use %s as %s: %s", value, what, why ? why : "not valid");
}

static bool configure(SSL_CTX *context, const char *const *given) {
    const char *file = given[OPTION_CACERT], *folder = given[OPTION_CACERTDIR];
    const char *cert = given[OPTION_CERT], *key = given[OPTION_KEY] ? given[OPTION_KEY] : cert;
    const char *ciphers = given[OPTION_CIPHERS], *suites = given[OPTION_CIPHERSUITES];
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, given[OPTION_INSECURE] ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    if (!file && !folder)
        SSL_CTX_set_default_verify_paths(context);
    else if (!SSL_CTX_load_verify_locations(context, file, folder))
        return unusable("trusted certificates", file ? file : folder);
    if (key && !cert) return fail(EXIT_USAGE, "--key needs --cert");
    if (cert && SSL_CTX_use_certificate_chain_file(context, cert) != 1)
        return unusable("a certificate", cert);
    if (key && SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
        return unusable("its key", key);
    if (ciphers && !SSL_CTX_set_cipher_list(context, ciphers)) return unusable("ciphers", ciphers);
    return !suites || SSL_CTX_set_ciphersuites(context, suites) || unusable("ciphers", suites);
}

static bool shake_hands(SSL *tls, int fd, const char *name) {
    bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), name);
    ERR_clear_error();
    if ((is_address || (SSL_set1_host(tls, name) && SSL_set_tlsext_host_name(tls, name))) &&
        SSL_set_fd(tls, fd) && SSL_connect(tls) == 1)
        return true;
    long verdict = SSL_get_verify_mode(tls) ? SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return fail(EXIT_CONNECTION,
                    "the server's certificate is not for %s; give its name with --sni", name);
    if (verdict != X509_V_OK)
        return fail(EXIT_CONNECTION, "the server's certificate is not trusted (%s); see --cacert",
                    X509_verify_cert_error_string(verdict));
    const char *why = tls_last_error();
    return fail(EXIT_CONNECTION, "the TLS handshake failed: %s",
                why ? why : "no answer; is this the server's TLS port?");
}

SSL *tls_handshake(int fd, const char *host, const struct options *options) {
    const char *name = options->values[OPTION_SNI] ? options->values[OPTION_SNI] : host;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = NULL;
    if (!context || (configure(context, options->values) && !(tls = SSL_new(context))))
        fail_memory();
    SSL_CTX_free(context);
    if (tls && shake_hands(tls, fd, name)) return tls;
    SSL_free(tls);
    return NULL;
}
