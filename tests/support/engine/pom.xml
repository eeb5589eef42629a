<!-- The SonataFlow engine, with the extensions of Apache KIE's dev-mode image or of a usual gitops image. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.trimtab</groupId>
  <artifactId>serverless-workflow-project</artifactId>
  <version>1</version>

  <properties>
    <kie.version>10.1.0</kie.version>
    <quarkus.version>3.15.3</quarkus.version>
    <maven.compiler.release>17</maven.compiler.release>
    <maven.compiler.parameters>true</maven.compiler.parameters>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.quarkus</groupId><artifactId>quarkus-bom</artifactId><version>${quarkus.version}</version>
        <type>pom</type><scope>import</scope>
      </dependency>
      <dependency>
        <groupId>org.kie.kogito</groupId><artifactId>kogito-bom</artifactId><version>${kie.version}</version>
        <type>pom</type><scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency><groupId>org.apache.kie.sonataflow</groupId><artifactId>sonataflow-quarkus</artifactId></dependency>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-resteasy-jackson</artifactId></dependency>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-smallrye-health</artifactId></dependency>
    <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-knative-eventing</artifactId></dependency>
    <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-kubernetes</artifactId></dependency>
    <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-process-management</artifactId></dependency>
    <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-source-files</artifactId></dependency>
    <dependency><groupId>org.kie</groupId><artifactId>kogito-addons-quarkus-knative-serving</artifactId></dependency>
    <dependency>
      <groupId>org.kie</groupId><artifactId>kogito-addons-quarkus-microprofile-config-service-catalog</artifactId>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>dev</id>
      <activation><activeByDefault>true</activeByDefault></activation>
      <dependencies>
        <dependency><groupId>org.kie</groupId><artifactId>kogito-addons-quarkus-jobs-service-embedded</artifactId></dependency>
        <dependency><groupId>org.kie</groupId><artifactId>kogito-addons-quarkus-data-index-inmemory</artifactId></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>gitops</id>
      <dependencies>
        <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-events-process</artifactId></dependency>
        <dependency><groupId>org.kie</groupId><artifactId>kogito-addons-quarkus-jobs-knative-eventing</artifactId></dependency>
        <dependency><groupId>org.kie</groupId><artifactId>kie-addons-quarkus-persistence-jdbc</artifactId></dependency>
        <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-agroal</artifactId></dependency>
        <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-jdbc-postgresql</artifactId></dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <!-- Pinned, since each release of Maven has other defaults. -->
      <plugin><artifactId>maven-clean-plugin</artifactId><version>3.2.0</version></plugin>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
      <plugin>
        <groupId>io.quarkus</groupId><artifactId>quarkus-maven-plugin</artifactId><version>${quarkus.version}</version>
        <extensions>true</extensions>
        <executions><execution><goals><goal>generate-code</goal><goal>build</goal></goals></execution></executions>
      </plugin>
    </plugins>
  </build>
</project>
