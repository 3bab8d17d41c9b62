package spring.lettuce;

import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import org.junit.jupiter.api.Test;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import spring.SpringCase;

class OverLettuceTest extends SpringCase {
    @Test
    void theTemplateUsesLettuce() {
        assertInstanceOf(LettuceConnectionFactory.class, template.getConnectionFactory());
    }
}
