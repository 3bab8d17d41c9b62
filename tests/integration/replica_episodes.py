"""What the model does to a group. Each episode starts from a healthy group and may leave any mess,
which `Group.settle` then has to bring back to full service."""

# Longer than any lease or promise, so that whoever may go on without a server has done so.
LAPSE = 2.5


def slow_links(group):
    for node in group.dice.sample(group.nodes, 3):
        group.delay(node, group.others(node), group.dice.uniform(0.03, 0.12))
    group.expect_service(*group.nodes)


def a_replica_fails(group):
    lost, healthy = group.replicas()
    group.dice.choice([group.kill, group.stop, group.pause])(lost)
    group.expect_service(group.primary, healthy, group.distant)


def a_replica_is_cut_off(group):
    """It keeps the end of the chain with it, so it must not vouch for that one's copy either."""
    lost = group.chained.source
    healthy = next(node for node in group.replicas() if node is not lost)
    group.partition(lost, [group.primary])
    if group.dice.random() < 0.5:
        group.reset(lost, [group.primary])
    group.expect_service(group.primary, healthy, group.distant)


def a_replica_loses_its_link_unawares(group):
    """The primary sees the connection end at once, while the replica has heard nothing."""
    lost, healthy = group.replicas()
    group.partition(lost, [group.primary])
    group.disconnect_replicas(group.primary)
    group.expect_service(group.primary, healthy)


def the_outer_replicas_are_cut_off(group):
    for node in group.chained, group.distant:
        group.partition(node, group.voters)
    group.expect_service(*group.voters)
    group.linger(0.2, 0.5)


def a_replica_comes_back_empty(group):
    node = group.dice.choice(group.others(group.primary))
    group.kill(node)
    group.wipe(node)
    group.start(node)


def the_primary_restarts(group):
    """One replica hears nothing of it, and still holds a lease from the earlier run."""
    unaware, _ = group.replicas()
    group.partition(unaware, [group.primary])
    group.kill(group.primary)
    group.start(group.primary)
    group.expect_service(group.primary)


def the_primary_comes_back_empty(group):
    """An empty server cannot know that it ever held anything until a replica tells it. So the
    clients stay away until one has."""
    emptied = group.primary
    heir, other = group.replicas()
    if not group.watched:
        group.drain()
    with group.witness.away_from(emptied.name):
        group.kill(emptied)
        group.wipe(emptied)
        group.start(emptied)
        group.await_status(heir, "master_link_error", "LESSHISTORY")
    group.linger(0.3, 0.6)
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)


def the_primary_dies(group):
    """One replica is slow, and may be the one that is promoted. The old primary then comes back
    with settings that still make it a primary."""
    old = group.primary
    heir, other = group.replicas()
    group.delay(group.dice.choice([heir, other]), [old], 0.1)
    group.linger(0.3, 0.6)
    group.kill(old)
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)
    group.start(old)
    group.linger(1.5, 2)


def a_planned_switch(group):
    old = group.primary
    heir, other = group.replicas()
    group.drain()
    group.follow(old, heir)
    group.follow(other, heir)
    group.promote(heir)
    group.configure(old, "min-replicas-to-write", 0)
    group.expect_service(heir, other, old)


def the_heir_restarts_with_its_old_flags(group):
    """They tell it to follow the old primary, which is back and lacks the latest adds."""
    old = group.primary
    heir, other = group.replicas()
    if not group.watched:
        group.drain()
    group.kill(old)
    group.promote(heir)
    group.follow(other, heir)
    group.follow(group.distant, heir)
    group.expect_service(heir)
    group.kill(heir)
    # Without Sentinel, nothing tells the old primary that it has been replaced.
    with group.witness.away_from(None if group.watched else old.name):
        group.start(old)
        group.start(heir, "--replicaof", "127.0.0.1", group.links[heir, old].port)
        group.expect_service(heir, other)
        group.follow(old, heir)


def all_replicas_fail(group):
    """Only a primary that no Sentinel watches may go on alone."""
    for node in group.replicas():
        group.dice.choice([group.kill, group.pause])(node)
    group.expect_service(group.primary, group.distant)


def the_primary_is_replaced_unawares(group):
    """Its clients and the distant replica still reach it."""
    old = group.primary
    heir, other = group.replicas()
    group.partition(old, [heir, other])
    group.linger(0, 0.3)
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)
    group.linger(0.3, 0.6)


def the_primary_sleeps_through_a_failover(group):
    old = group.primary
    heir, other = group.replicas()
    group.pause(old)
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)
    group.resume(old)
    group.linger(0.3, 0.6)


def the_primary_is_demoted_with_writes_held(group):
    """By hand, because Sentinel would also disconnect the clients that wait for those replies."""
    old = group.primary
    heir, other = group.replicas()
    group.partition(old, [heir, other])
    group.linger(0.2, 0.5)
    group.follow(old, heir, by_hand=True)
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)


def a_third_replica_stays_with_the_old_primary(group):
    """The two are no quorum, but the replica's lease is renewed up to the last moment."""
    old = group.primary
    heir, other = group.replicas()
    group.follow(group.chained, old)
    group.await_status(old, "quorum_replicas", "3")
    group.partition(old, [heir, other])
    group.promote(heir)
    group.follow(other, heir)
    group.expect_service(heir, other)
    group.follow(group.chained, heir)


def promote_behind_the_primarys_back(group):
    """The old primary keeps one replica, and goes on with it while the other has been promoted."""
    old = group.primary
    heir, other = group.replicas()
    group.promote(heir)
    group.witness.await_adds(old.name)
    group.linger(LAPSE)
    return old, heir, other


def the_other_replica_changes_sides_late(group):
    _, heir, other = promote_behind_the_primarys_back(group)
    group.follow(other, heir)
    group.expect_service(heir, other)


def the_old_primary_changes_sides_first(group):
    """The other replica hears nothing of it, and still holds a lease."""
    old, heir, other = promote_behind_the_primarys_back(group)
    group.partition(old, [other])
    group.follow(old, heir)
    group.expect_service(heir, old)


def a_stale_replica_is_promoted(group):
    """Sentinel goes by priority first, so it can choose one that the primary had left behind."""
    old = group.primary
    stale, current = group.replicas()
    group.partition(stale, [old])
    group.expect_service(current)
    group.kill(old)
    group.promote(stale)
    group.linger(0, LAPSE)
    group.follow(current, stale)
    group.expect_service(stale, current)


def the_only_current_replica_is_emptied(group):
    """What is left cannot serve, however many follow it, until the old primary is back."""
    old = group.primary
    stale, current = group.replicas()
    group.partition(stale, [old])
    group.expect_service(current)
    group.kill(old)
    group.kill(current)
    group.wipe(current)
    group.start(current)
    group.promote(stale)
    group.follow(current, stale)
    group.linger(LAPSE)


def storm(group):
    """Faults at random, several at once. Under Sentinel there is a promotion among them."""
    dice = group.dice
    steps = dice.randint(6, 12)
    promotion_at = dice.randrange(steps) if group.watched else None
    for step in range(steps):
        node = dice.choice(group.voters + group.nodes)
        peers = dice.sample(group.others(node), dice.randint(1, 4))
        fit = [replica for replica in group.replicas() if replica.running and replica.promotable()]
        if step == promotion_at and fit:
            group.promote(fit[0])
        elif not node.process:
            group.start(node)
        elif node.paused:
            group.resume(node)
        elif (
            node in group.voters and node is not group.primary and node.source is not group.primary
        ):
            group.follow(node, group.primary)
        elif dice.random() < 0.4:
            dice.choice([group.kill, group.kill, group.stop, group.pause])(node)
        elif dice.random() < 0.3:
            group.delay(node, peers, dice.uniform(0.02, 0.8))
        else:
            dice.choice([group.partition, group.partition, group.reset, group.mend])(node, peers)
        group.linger(0, dice.choice([0.05, 0.4, 1.2]))


ANYWHERE = [
    slow_links,
    a_replica_fails,
    a_replica_is_cut_off,
    a_replica_loses_its_link_unawares,
    the_outer_replicas_are_cut_off,
    a_replica_comes_back_empty,
    the_primary_restarts,
    the_primary_comes_back_empty,
    the_heir_restarts_with_its_old_flags,
    storm,
]
UNWATCHED = [*ANYWHERE, all_replicas_fail, a_planned_switch]
WATCHED = [
    *ANYWHERE,
    the_primary_is_replaced_unawares,
    the_primary_sleeps_through_a_failover,
    the_primary_dies,
    the_primary_is_demoted_with_writes_held,
    a_third_replica_stays_with_the_old_primary,
    the_other_replica_changes_sides_late,
    the_old_primary_changes_sides_first,
    a_stale_replica_is_promoted,
    the_only_current_replica_is_emptied,
]
