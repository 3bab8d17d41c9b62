package jedis;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import redis.clients.jedis.Response;
import redis.clients.jedis.UnifiedJedis;

/** The ways in which Jedis sends a command. Each has its own copy of every method. */
enum Mode {
    POOLED,
    PIPELINED,
    TRANSACTION;

    Object call(UnifiedJedis client, Method method, Object[] args) throws Throwable {
        if (this == POOLED) return invoke(client, method, args);
        if (this == PIPELINED) {
            try (var pipeline = client.pipelined()) {
                var response = (Response<?>) invoke(pipeline, method, args);
                pipeline.sync();
                return response.get();
            }
        }
        try (var transaction = client.multi()) {
            var response = (Response<?>) invoke(transaction, method, args);
            transaction.exec();
            return response.get();
        }
    }

    private static Object invoke(Object target, Method like, Object[] args) throws Throwable {
        try {
            return target.getClass().getMethod(like.getName(), like.getParameterTypes()).invoke(target, args);
        } catch (InvocationTargetException wrapper) {
            throw wrapper.getCause();
        }
    }
}
