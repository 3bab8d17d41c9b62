package failover;

import failover.Deployment.Host;
import java.util.ArrayList;
import java.util.List;

/** What can happen to a whole host. */
enum Fault {
    KILL,
    PAUSE,
    CUT_OFF,
    /** The clients still reach it, so an old primary goes on being offered adds. */
    CUT_FROM_PEERS;

    void begin(Deployment deployment, Host host) throws Exception {
        switch (this) {
            case KILL -> {
                for (Daemon daemon : host.daemons()) daemon.kill();
            }
            case PAUSE -> {
                for (Daemon daemon : host.daemons()) daemon.signal("STOP");
            }
            default -> {
                for (var other : farSide(deployment, host)) Network.cut(host.place(), other);
            }
        }
    }

    void end(Deployment deployment, Host host) throws Exception {
        switch (this) {
            case KILL -> {
                for (Daemon daemon : host.daemons()) daemon.start();
            }
            case PAUSE -> {
                for (Daemon daemon : host.daemons()) daemon.signal("CONT");
            }
            default -> {
                for (var other : farSide(deployment, host)) Network.mend(host.place(), other);
            }
        }
    }

    private List<Network.Place> farSide(Deployment deployment, Host host) {
        var places = new ArrayList<>(deployment.hosts.stream().map(Host::place).toList());
        places.remove(host.place());
        if (this == CUT_OFF) places.add(deployment.network.clients);
        return places;
    }
}
