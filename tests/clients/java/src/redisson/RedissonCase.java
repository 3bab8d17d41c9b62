package redisson;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.Protocol;
import support.Server;

/** An empty server and a client with default settings, once for each protocol version. */
@ParameterizedClass
@EnumSource(Protocol.class)
public abstract class RedissonCase {
    protected static Server server;
    protected static RedissonClient redisson;

    @Parameter
    protected Protocol protocol;

    protected static RedissonClient connect(Protocol protocol) {
        var config = new Config().setProtocol(protocol);
        config.useSingleServer().setAddress(server.address());
        return Redisson.create(config);
    }

    protected static void disconnect(RedissonClient client) {
        client.shutdown(0, 10, TimeUnit.SECONDS);
    }

    @BeforeParameterizedClassInvocation
    static void start(Protocol protocol) throws Exception {
        server = Server.with();
        redisson = connect(protocol);
    }

    @AfterParameterizedClassInvocation
    static void stop() throws Exception {
        disconnect(redisson);
        server.close();
    }

    @BeforeEach
    void empty() throws Exception {
        assertEquals("+OK", server.ask("FLUSHALL"));
    }
}
