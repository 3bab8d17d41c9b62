<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>bloomery</groupId><artifactId>clients</artifactId><version>1</version></parent>
  <artifactId>jedis-8</artifactId>
  <properties>
    <suite.sources>jedis</suite.sources>
    <suite.moreSources>jedis/v8</suite.moreSources>
  </properties>
  <dependencies>
    <dependency>
      <groupId>redis.clients</groupId>
      <artifactId>jedis</artifactId>
      <version>${jedis.version}</version>
    </dependency>
  </dependencies>
</project>
