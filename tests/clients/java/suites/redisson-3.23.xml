<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>bloomery</groupId><artifactId>clients</artifactId><version>1</version></parent>
  <artifactId>redisson-3.23</artifactId>
  <properties>
    <suite.sources>redisson/old</suite.sources>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>3.23.5</version>
    </dependency>
  </dependencies>
</project>
