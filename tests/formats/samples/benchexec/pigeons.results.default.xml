<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE result
  PUBLIC '+//IDN sosy-lab.org//DTD BenchExec result 3.12//EN'
  'https://www.sosy-lab.org/benchexec/result-3.12.dtd'>
<result benchmarkname="pigeons" date="2026-12-25 19:59:41 UTC" tool="minisat" version="" toolmodule="tools.sattool" generator="BenchExec 3.35" memlimit="500000000B" timelimit="2s" options="" name="default">
  <columns>
    <column title="status"/>
    <column title="cputime"/>
    <column title="walltime"/>
  </columns>
  <systeminfo hostname="node">
    <os name="Linux"/>
    <cpu model="x86_64" cores="2" frequency="2596122000Hz"/>
    <ram size="25273532416B"/>
    <environment/>
  </systeminfo>
  <run name="../cnf/php12.cnf" files="[../cnf/php12.cnf]">
    <column title="cputime" value="3.001993689s"/>
    <column title="memory" value="4890624B"/>
    <column title="status" value="TIMEOUT"/>
    <column title="walltime" value="3.0075852390000364s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu0" value="2.985571955s" hidden="true"/>
    <column title="cputime-cpu1" value="0.016421734s" hidden="true"/>
    <column title="exitsignal" value="9" hidden="true"/>
    <column title="terminationreason" value="cputime" hidden="true"/>
  </run>
  <run name="../cnf/php3.cnf" files="[../cnf/php3.cnf]">
    <column title="cputime" value="0.005353691s"/>
    <column title="memory" value="786432B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.008019972000056441s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu0" value="0.004698584s" hidden="true"/>
    <column title="cputime-cpu1" value="0.000655107s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/php6.cnf" files="[../cnf/php6.cnf]">
    <column title="cputime" value="0.008900336s"/>
    <column title="memory" value="774144B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.011437678999982381s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu0" value="0.004419403s" hidden="true"/>
    <column title="cputime-cpu1" value="0.004480933s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/easy1.cnf" files="[../cnf/easy1.cnf]">
    <column title="cputime" value="0.005111013s"/>
    <column title="memory" value="782336B"/>
    <column title="status" value="true"/>
    <column title="walltime" value="0.00774536300014006s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu0" value="0.004503557s" hidden="true"/>
    <column title="cputime-cpu1" value="0.000607456s" hidden="true"/>
    <column title="returnvalue" value="10" hidden="true"/>
  </run>
  <run name="../cnf/broken2.cnf" files="[../cnf/broken2.cnf]">
    <column title="cputime" value="0.004818646s"/>
    <column title="memory" value="786432B"/>
    <column title="status" value="ERROR (3)"/>
    <column title="walltime" value="0.007142423000004783s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu0" value="0.004398199s" hidden="true"/>
    <column title="cputime-cpu1" value="0.000420447s" hidden="true"/>
    <column title="returnvalue" value="3" hidden="true"/>
  </run>
  <column title="cputime" value="3.026177s"/>
  <column title="walltime" value="3.7336815439998645s"/>
</result>
